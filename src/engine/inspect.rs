//! What CL.INFO and CL.HOLDS show of a key.

use super::decision::Figures;
use super::limiter::Limiter;
use super::stock::Levels;
use crate::error::Result;
use crate::ids::{Entry, Place};
use crate::rules::PoolKind;
use crate::state::{Queue, Record, Role, Status, Usage};
use crate::time::Wait;

const LISTED_HOLDS: usize = 10;

/// For a key with several rules, the figures are those of the one with the fewest units left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub kind: &'static str,
    /// The rules in force, as they were last stored.
    pub rules: String,
    /// The capacity and the units that remain; `None` if nothing is metered.
    pub units: Option<(u64, u64)>,
    pub used: u64,
    pub reset: Wait,
    pub locked: Wait,
    pub ids: u32,
    pub holds: u32,
    pub held: u64,
    pub stock: Option<Levels>,
    pub next_holds: Vec<IdReport>,
    pub suspended: Option<Wait>,
    /// The override's limit, and how long it lasts.
    pub override_limit: Option<(String, Wait)>,
    pub credit: u64,
    /// The rules that are no longer in force, each with its count.
    pub remembered: Vec<(String, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdReport {
    pub id: Vec<u8>,
    pub status: &'static str,
    pub units: u64,
    /// Until a hold's deadline, or else until the id is forgotten.
    pub left: Wait,
    /// Where a listing goes on after this hold.
    pub deadline_ms: u64,
}

impl Limiter<'_> {
    pub fn report(&mut self) -> Result<Report> {
        self.count_out_expired()?;
        let state = &self.state;
        let locked =
            state.deciding().map(|usage| self.lock_wait(usage.role)).max().unwrap_or(Wait::NONE);
        let shut = locked.max(self.suspension_wait());
        let figures = |usage: &Usage| Figures::of(self, usage, usage.capacity(), shut);
        let tightest = state.deciding().min_by_key(|usage| (usage.available(), figures(usage)));
        let is_beside_enforced = state.usages.iter().any(|usage| usage.role == Role::Enforced);
        let rules = state.in_force().map(|usage| match usage.role {
            Role::Trial if is_beside_enforced => format!("{} shadow", usage.count.rule()),
            _ => usage.count.rule().to_string(),
        });
        let rules = rules.collect::<Vec<_>>().join(" and ");
        let next_holds =
            self.live_entries(&Place::default(), LISTED_HOLDS)?.into_iter().map(|hold| {
                let units = tightest.and_then(|usage| hold.record.cost_under(usage)).unwrap_or(0);
                IdReport { units, ..self.id_report(hold.id, &hold.record) }
            });
        let controls = self.extras().map(|extras| &extras.controls);
        let until = |ms: u64| self.for_caller(Wait::until_deadline(ms, self.now()));
        Ok(Report {
            kind: tightest.map_or("off", |usage| usage.count.rule().name()),
            rules: if rules.is_empty() { "off".into() } else { rules },
            units: tightest.map(figures).map(|figures| (figures.limit, figures.remaining)),
            used: tightest.map_or(0, |usage| usage.count.used()),
            reset: self.for_caller(tightest.map_or(shut, |usage| figures(usage).reset.0)),
            locked: self.for_caller(locked),
            ids: self.ids.summary().ids,
            holds: self.ids.summary().open_holds(),
            held: tightest.map_or(0, |usage| usage.held),
            stock: (self.pool_kind() == Some(PoolKind::Stock)).then(|| self.levels()),
            next_holds: next_holds.collect(),
            suspended: controls.and_then(|controls| controls.suspended_until_ms).map(until),
            override_limit: (controls.and_then(|controls| controls.override_limit.as_ref()))
                .map(|own| (own.limit.to_string(), until(own.until_ms))),
            credit: state.in_force().map(|usage| usage.credit).fold(0, u64::saturating_add),
            remembered: (state.usages.iter().filter(|usage| !usage.is_in_force()))
                .map(|usage| (usage.count.rule().to_string(), usage.real_count()))
                .collect(),
        })
    }

    /// What became of the take with this id.
    pub fn find_take(&mut self, id: &[u8]) -> Result<Option<IdReport>> {
        let is_take = |record: &Record| {
            matches!(
                record.status,
                Status::Held | Status::Expired | Status::Released | Status::Settled(_)
            )
        };
        Ok(self.recall(id)?.filter(is_take).map(|record| self.id_report(id.to_vec(), &record)))
    }

    /// How many of the `wanted` holds one page of a listing has. In a very large key, looking a
    /// thousand up would take over 5 ms.
    pub fn page_size(&self, wanted: usize) -> usize {
        if self.ids.summary().ids > 50_000 { wanted.min(300) } else { wanted }
    }

    /// Up to `count` live holds from `from` on, by deadline.
    pub fn live_holds(&self, from: &Place, count: usize) -> Result<Vec<IdReport>> {
        let holds = self.live_entries(from, count)?.into_iter();
        Ok(holds.map(|hold| self.id_report(hold.id, &hold.record)).collect())
    }

    fn live_entries(&self, from: &Place, count: usize) -> Result<Vec<Entry>> {
        let live = Place::after_ms(self.now().ms());
        self.ids.entries_at(Queue::Holds, self.ids.places(Queue::Holds, from.max(&live), count)?)
    }

    fn id_report(&self, id: Vec<u8>, record: &Record) -> IdReport {
        let (status, units) = match record.status {
            Status::Held => ("held", record.granted),
            Status::Settled(actual) => ("settled", record.refunded_to.unwrap_or(actual)),
            Status::Expired => ("expired", record.granted),
            _ => ("released", record.granted),
        };
        let left = self.for_caller(Wait::until(record.place().1, self.now()));
        IdReport { id, status, units, left, deadline_ms: record.ends_ms }
    }
}
