//! `weir-cli explain`. This file finds out how a key stands, and `words.rs` says it.

mod words;

pub use words::sentences;

use crate::billing::Billing;
use crate::controls::Control;
use crate::refusals::Refusals;
use crate::rule_use::{RuleUse, factor, has_override_ended, is_locked_out, limit_of_last_call, ms};
use crate::survey::Survey;
use crate::{limits, text};
use anyhow::Context;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::io::Write;
use weir_client::{Info, LimitInfo, Node, Reason, Rule, Source, Weir};
use weir_core::limit::MAX_COUNT;

#[derive(clap::Args)]
pub struct Options {
    /// The key, as the application names it
    #[arg(value_name = "KEY")]
    name: OsString,
    /// The limit as the application writes it, such as '@api 100/m' [default: the key's last one]
    #[arg(long, value_name = "TEXT")]
    limit: Option<String>,
    /// The cost of the call to judge
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(..=MAX_COUNT))]
    cost: u64,
    /// Print an object
    #[arg(long)]
    json: bool,
}

/// What there is under a name.
pub enum Found {
    Nothing,
    Integer { value: String, ttl_ms: Option<u64> },
    Limit(Box<Standing>),
}

/// How a limit's key stands. A time that is `None` has no end.
pub struct Standing {
    exists: bool,
    cost: u64,
    /// Whether the verdict is by the rules that the key last stored, for want of the calls' own.
    is_by_stored_rules: bool,
    has_override_ended: bool,
    /// Whether its stored rules count anything, which those that would judge a call may not show.
    has_stored_use: bool,
    /// What a call would be told now.
    reason: Reason,
    /// The rules that have too few units for it.
    refusing_rules: Vec<String>,
    wait_ms: Option<u64>,
    pub rules: Vec<RuleUse>,
    locked_ms: Option<u64>,
    suspension: Option<Control>,
    /// The one that applies last comes first.
    overrides: Vec<Control>,
    credit: u64,
    pub billing: Billing,
    pub holds: u64,
    pub held: u64,
    /// The holds that end first: each one's id, units and milliseconds left.
    pub next_holds: Vec<(Vec<u8>, u64, u64)>,
    /// For stock.
    sold: Option<u64>,
}

pub async fn run(weir: &Weir, options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    let key = options.name.as_encoded_bytes();
    if let Some(text) = &options.limit {
        limits::parse(text)?;
        limits::oddities(text).iter().for_each(|oddity| text::warn(oddity));
    }
    let found = Found::at(weir, key, options.limit.as_deref(), options.cost).await;
    let found = found.with_context(|| format!("can't explain {}", text::key(key)))?;
    // The key's own standing is of use also to a user who may not ask the nodes.
    let (mut recent, gaps) = match weir.nodes().await {
        Ok(nodes) => recent_refusals(weir, &nodes).await,
        Err(error) => (Vec::new(), vec![error.to_string()]),
    };
    gaps.iter().for_each(|gap| text::warn(&format!("recent refusals may be missing: {gap}")));
    recent.retain(|refusals| refusals.key == key);
    let report = if options.json {
        let mut object = found.json();
        object["recent_refusals"] = recent.iter().map(Refusals::json).collect();
        text::json(&text::with_key(key, object))
    } else {
        words::report(key, &found, &recent).join("\n")
    };
    Ok(writeln!(out, "{report}")?)
}

/// Those of the last hour, with what is wrong with each node that could not tell.
pub async fn recent_refusals(weir: &Weir, nodes: &[Node]) -> (Vec<Refusals>, Vec<String>) {
    let nodes = nodes.iter().filter(|_| weir.uses_module());
    let survey = Survey::of(nodes, Node::keys_of_the_hour).await;
    let gaps = survey.troubles().collect();
    (Refusals::gather(survey.answers.into_iter().flat_map(|(_, rows)| rows)), gaps)
}

impl Found {
    /// Judges a call with `limit`, or else with the rules that the key last stored.
    pub async fn at(
        weir: &Weir,
        key: &[u8],
        limit: Option<&str>,
        cost: u64,
    ) -> anyhow::Result<Self> {
        let info = match weir.info(key).await? {
            Some(Info::Integer { value, ttl }) => {
                return Ok(Self::Integer { value, ttl_ms: ttl.map(ms) });
            }
            Some(Info::Limit(info)) => Some(info),
            None if limit.is_none() => return Ok(Self::Nothing),
            None => None,
        };
        Ok(Self::Limit(Standing::of(weir, key, info.as_ref(), limit, cost).await?.into()))
    }

    fn json(&self) -> Value {
        match self {
            Self::Nothing => json!({ "type": "missing" }),
            Self::Integer { value, ttl_ms } => {
                json!({ "type": "integer", "value": value, "ttl_ms": ttl_ms })
            }
            Self::Limit(standing) => standing.json(),
        }
    }
}

impl Standing {
    /// `info` is `None` for a key that doesn't exist.
    async fn of(
        weir: &Weir,
        key: &[u8],
        info: Option<&LimitInfo>,
        given_limit: Option<&str>,
        cost: u64,
    ) -> anyhow::Result<Self> {
        let stored_limit = info.map(limit_of_last_call);
        let limit = given_limit.or(stored_limit.as_deref()).context("no limit")?;
        let peek = weir.peek(key, limit).cost(cost).detail().await?;
        let overrides = info.map(Control::overrides_of).unwrap_or_default();
        let has_only_factors =
            overrides.iter().all(|own| own.limit.as_deref().and_then(factor).is_some());
        let is_replaced = peek.source == Some(Source::Override) && !has_only_factors;
        let mut standing = Self {
            exists: info.is_some(),
            cost,
            is_by_stored_rules: given_limit.is_none() && !is_replaced,
            has_override_ended: info.is_some_and(has_override_ended),
            has_stored_use: info.is_some_and(|info| info.rules.iter().any(|rule| rule.used > 0)),
            reason: peek.reason,
            refusing_rules: Vec::new(),
            wait_ms: if peek.allowed { Some(0) } else { peek.retry_after.map(ms) },
            rules: Vec::new(),
            locked_ms: info.and_then(|info| info.locked_for).map(ms),
            suspension: info.and_then(Control::suspension_of),
            overrides,
            billing: info.map(Billing::of).unwrap_or_default(),
            credit: info.and_then(|info| info.field("credit")).unwrap_or(0),
            holds: info.map_or(0, |info| info.holds),
            held: info.map_or(0, |info| info.held),
            next_holds: info.and_then(|info| info.field("next_holds")).unwrap_or_default(),
            sold: info.and_then(|info| info.field("sold")),
        };
        // A key doesn't store `lockout=`, and a peek without that option passes over the lock.
        let is_enforced = peek.rules().iter().any(Rule::is_enforced);
        let lock_counts =
            standing.is_by_stored_rules && is_enforced && info.is_some_and(is_locked_out);
        if let Some(locked_ms) = standing.locked_ms.filter(|_| lock_counts) {
            standing.wait_ms = standing.wait_ms.map(|wait_ms| wait_ms.max(locked_ms));
            if !matches!(standing.reason, Reason::Suspended | Reason::Never) {
                standing.reason = Reason::Locked;
            }
        }
        standing.rules = RuleUse::of_each(&peek, info);
        if matches!(standing.reason, Reason::Limited | Reason::Never) {
            let rules = standing.rules.iter().zip(peek.rules());
            let enforced = rules.filter(|(_, judged)| judged.is_enforced()).map(|(rule, _)| rule);
            let room = |rule: &RuleUse| match standing.reason {
                Reason::Never => rule.limit,
                _ => rule.remaining,
            };
            let short = enforced.filter(|rule| room(rule) < cost);
            standing.refusing_rules = short.map(|rule| rule.text.clone()).collect();
        }
        Ok(standing)
    }

    fn is_refused(&self) -> bool {
        !matches!(self.reason, Reason::Ok | Reason::Shadow)
    }

    fn json(&self) -> Value {
        let rules = self.rules.iter().map(|rule| {
            let RuleUse { text, limit, used, remaining, reset_ms } = rule;
            json!({ "rule": text, "limit": limit, "used": used, "remaining": remaining, "reset_ms": reset_ms })
        });
        let next_holds = self.next_holds.iter().map(|(id, units, left_ms)| {
            json!({ "id": text::key(id), "units": units, "ends_in_ms": left_ms })
        });
        let mut object = json!({
            "type": if self.exists { "limit" } else { "missing" },
            "refused": self.is_refused(),
            "reason": self.reason.to_string(),
            "refusing_rules": self.refusing_rules,
            "wait_ms": self.wait_ms,
            "rules": rules.collect::<Vec<_>>(),
            "locked_ms": self.locked_ms.unwrap_or(0),
            "suspension": self.suspension.as_ref().map(Control::json),
            "override": self.overrides.first().map(Control::json),
            "overrides": Vec::from_iter(self.overrides.iter().map(Control::json)),
            "credit": self.credit,
            "holds": self.holds,
            "held": self.held,
            "next_holds": next_holds.collect::<Vec<_>>(),
            "sold": self.sold,
        });
        self.billing.add_to(&mut object);
        object
    }
}
