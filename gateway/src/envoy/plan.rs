//! What a request asks of the store: its descriptors, matched to rules and merged by key.

use super::reports::Reports;
use super::request::{Descriptor, Request, Stage};
use crate::rules::{Charging, DEFAULT_HOLD_FOR, DescriptorRule, Domain, Limit, unit_word};
use crate::store::Hold;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::rate_limit::Unit;
use std::borrow::Cow;
use weir_client::{Charge, hashed};
use weir_core::limit::MAX_COUNT;

const LONGEST_ID: usize = 256;

pub struct Plan<'a> {
    pub items: Vec<Item<'a>>,
    /// One for each descriptor of the request.
    pub fates: Vec<Fate>,
}

#[derive(Clone, Copy)]
pub enum Fate {
    /// No rule matches it, or its rule is replaced.
    Unmatched,
    Unlimited,
    /// The position of its item.
    Counted(usize),
}

/// One thing to do to one key.
pub struct Item<'a> {
    pub key: String,
    pub limit: Cow<'a, Limit>,
    /// `None` if the descriptor brought its own limit.
    pub rule: Option<&'a DescriptorRule>,
    pub kind: Kind,
    pub hits: u64,
    /// Whether it refuses the request only if every other quota does too.
    pub is_quota: bool,
    /// Empty unless it is a hold or a settle.
    id: Vec<u8>,
    /// The key of the mark that says that its rule gets [reports](super::reports). A check has it to
    /// set it, and a take has it if its hits may yet turn out to be a report.
    pub reports_mark: Option<Cow<'a, str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It is charged only if the request goes through.
    Take,
    /// Its own `hits_addend` reports what was used, so it is charged in any case.
    Report,
    /// Its own `hits_addend` is 0, which asks whether anything is left.
    Check,
    /// Negative hits.
    Refund,
    /// As a take, until its settle comes.
    Hold,
    Settle,
}

impl<'a> Plan<'a> {
    pub fn new(
        request: &Request,
        domain: Option<&'a Domain>,
        are_all_quotas: bool,
        reports: &Reports,
    ) -> Result<Self, String> {
        let mut matches = Vec::with_capacity(request.descriptors.len());
        for descriptor in &request.descriptors {
            let item = domain.map(|it| Item::new(descriptor, request.hits_addend, it, reports));
            matches.push(item.transpose()?.flatten());
        }
        let rules = matches.iter().flatten().filter_map(|item| item.rule);
        let replaced: Vec<&String> = rules.flat_map(|rule| &rule.replaces).collect();

        let mut plan = Self { items: Vec::with_capacity(matches.len()), fates: Vec::new() };
        for item in matches {
            let fate = match item {
                None => Fate::Unmatched,
                Some(Item { rule: Some(rule), .. }) if rule.is_unlimited => Fate::Unlimited,
                Some(Item { rule: Some(rule), .. }) if replaced.contains(&&rule.name) => {
                    Fate::Unmatched
                }
                Some(item) => plan.add(Item { is_quota: item.is_quota || are_all_quotas, ..item }),
            };
            plan.fates.push(fate);
        }
        Ok(plan)
    }

    /// A call can name a key only once, so the hits of descriptors that share a key are added up.
    fn add(&mut self, item: Item<'a>) -> Fate {
        let is_same =
            |other: &Item| other.kind == item.kind && other.key == item.key && other.id == item.id;
        let Some(position) = self.items.iter().position(is_same) else {
            self.items.push(item);
            return Fate::Counted(self.items.len() - 1);
        };
        let same = &mut self.items[position];
        same.hits = (same.hits + item.hits).min(MAX_COUNT);
        // Limits that descriptors bring with them may differ, and then the lower one counts.
        if item.limit.rate < same.limit.rate {
            same.limit = item.limit;
        }
        Fate::Counted(position)
    }
}

impl<'a> Item<'a> {
    fn new(
        descriptor: &Descriptor,
        request_hits: u32,
        domain: &'a Domain,
        reports: &Reports,
    ) -> Result<Option<Self>, String> {
        let (entries, stage) = descriptor.entries_and_stage();
        let (key, limit, rule) = match descriptor.limit {
            Some(own) => {
                let unit = Unit::try_from(own.unit).ok().filter(|unit| *unit != Unit::Unknown);
                let unit = unit.ok_or("a descriptor's own limit has no known unit")?;
                let limit = Limit::per_unit(own.requests_per_unit, unit, domain.label.clone());
                (domain.key_in_unit(entries, &unit_word(unit)), Cow::Owned(limit), None)
            }
            None => match domain.find(entries) {
                Some((rule, key)) => (key, Cow::Borrowed(&rule.limit), Some(rule)),
                None => return Ok(None),
            },
        };
        let mark = || match rule {
            Some(rule) => Cow::Borrowed(&rule.reports_mark[..]),
            None => Cow::Owned(domain.reports_mark_for_own_limit(entries)),
        };
        let charging = rule.and_then(|rule| rule.charging);
        let (kind, reports_mark) = match (stage, descriptor.hits_addend, charging) {
            (Some((Stage::Hold, _)), ..) => (Kind::Hold, None),
            (Some((Stage::Settle, _)), ..) => (Kind::Settle, None),
            _ if descriptor.is_negative_hits => (Kind::Refund, None),
            (_, None, _) => (Kind::Take, None),
            (_, Some(0), _) => (Kind::Check, charging.is_none().then(mark)),
            (.., Some(Charging::Before)) => (Kind::Take, None),
            (.., Some(Charging::After)) => (Kind::Report, None),
            (.., None) if reports.are_expected(&mark()) => (Kind::Report, None),
            (.., None) => (Kind::Take, Some(mark())),
        };
        if limit.is_concurrent && matches!(kind, Kind::Take | Kind::Report | Kind::Refund) {
            let advice = "so its descriptor must end in weir.hold or weir.settle";
            return Err(format!("the rule {:?} is `concurrent`, {advice}", limit.label));
        }
        Ok(Some(Self {
            key,
            limit,
            rule,
            kind,
            hits: descriptor.hits_addend.unwrap_or(request_hits.max(1).into()).min(MAX_COUNT),
            is_quota: rule.is_some_and(|rule| rule.is_quota),
            id: stage.map_or(Vec::new(), |(_, id)| usable_id(id)),
            reports_mark,
        }))
    }

    /// A cost of 0 always fits, so a check asks about one unit.
    pub fn charge(&self) -> Charge<'_> {
        Charge::new(&self.key, &self.limit.text).cost(self.hits.max(1))
    }

    pub fn hold(&self) -> Hold<'_> {
        Hold {
            key: &self.key,
            id: &self.id,
            limit: &self.limit.text,
            units: self.hits.max(1),
            lasts: self.rule.map_or(DEFAULT_HOLD_FOR, |rule| rule.hold_for),
        }
    }
}

/// An id that Weir rejects would fail the call, and Envoy would then let the request through.
fn usable_id(id: &[u8]) -> Vec<u8> {
    if (1..=LONGEST_ID).contains(&id.len()) { id.into() } else { hashed(id).into() }
}
