//! What is in force when an override or a policy takes the place of a limit.
//!
//! An operator who raises a rate doesn't mean to switch a quota off, or to move a customer's billing
//! day, or to end their roll-over. So what the replacement is silent about comes from the limit that it replaces.

use super::{Calendar, Clause, Limit, MAX_RULES, Rule};
use crate::{Result, ensure};

impl Limit {
    /// The limit in force when this one replaces `replaced`, or `None` if that is this one as it is.
    pub fn in_place_of(&self, replaced: &Self) -> Result<Option<Self>> {
        self.merged_with(replaced, true)
    }

    /// The same for a key's plan. A plan that says nothing of a roll-over has none.
    pub fn as_plan_in_place_of(&self, replaced: &Self) -> Result<Option<Self>> {
        self.merged_with(replaced, false)
    }

    fn merged_with(&self, replaced: &Self, keeps_rollover: bool) -> Result<Option<Self>> {
        let is_rate = |clause: &Clause| clause.rule.is_rate();
        let has_only_rates = !self.is_off() && self.clauses.iter().all(is_rate);
        if has_only_rates && replaced.clauses.iter().any(is_rate) {
            self.beside_the_quotas_of(replaced)
        } else {
            Ok(self.with_the_calendars_of(replaced, keeps_rollover))
        }
    }

    fn beside_the_quotas_of(&self, replaced: &Self) -> Result<Option<Self>> {
        let quotas = replaced.clauses.iter().filter(|clause| clause.rule.is_quota());
        let count = self.clauses.len() + quotas.clone().count();
        if count == self.clauses.len() {
            return Ok(None);
        }
        ensure!(
            count <= MAX_RULES,
            "'{self}' and the quotas of '{replaced}' are over {MAX_RULES} rules; give fewer rates"
        );
        // Only one rule of a limit may have a lockout.
        let has_lockout = self.clauses.iter().any(|clause| clause.lockout.is_some());
        let mut limit = self.clone();
        for quota in quotas {
            let lockout = quota.lockout.filter(|_| !has_lockout);
            limit.clauses.push(Clause { lockout, ..quota.clone() });
        }
        Ok(Some(limit))
    }

    fn with_the_calendars_of(&self, replaced: &Self, keeps_rollover: bool) -> Option<Self> {
        let mut limit = None::<Self>;
        for (place, clause) in self.clauses.iter().enumerate() {
            if let Some(rule) = clause.completed_calendar(replaced, keeps_rollover) {
                limit.get_or_insert_with(|| self.clone()).clauses.get_mut(place)?.rule = rule;
            }
        }
        limit
    }
}

impl Clause {
    /// For a `calendar`: the rule with what it is silent about, from that of the same unit in
    /// `replaced`. `None` if that changes nothing.
    fn completed_calendar(&self, replaced: &Limit, keeps_rollover: bool) -> Option<Rule> {
        let Rule::Calendar(own) = self.rule else { return None };
        let has_unit = |other: &&Self| other.rule.has_kind_and_period_of(&self.rule);
        let before = replaced.clauses.iter().filter(has_unit).min_by_key(|other| other.shadow)?;
        let Rule::Calendar(before) = before.rule else { return None };
        let has_boundaries = self.insists_on_utc || !own.has_default_boundaries();
        let rollover = own.rollover.or(before.rollover.filter(|_| keeps_rollover));
        let rule =
            Calendar { count: own.count, rollover, ..if has_boundaries { own } else { before } };
        (rule != own).then_some(Rule::Calendar(rule))
    }
}

#[cfg(test)]
mod tests {
    use crate::simulation::auditor::limit;

    #[test]
    fn a_replacement_keeps_what_it_is_silent_about() {
        const PLAN: &str = "60/m and calendar 9/month day=15";
        for (replacement, replaced, in_force) in [
            ("600/m", PLAN, "600/m and calendar 9/month day=15"),
            ("2/m shadow", PLAN, "2/m shadow and calendar 9/month day=15"),
            ("5/s lockout=1m", "9/s and 99/d lockout=1h", "5/s lockout=1m and 99/d"),
            ("calendar 20/month", PLAN, "calendar 20/month day=15"),
            ("calendar 20/month tz=UTC", PLAN, "calendar 20/month tz=UTC"),
            ("calendar 20/month at=1:00", PLAN, "calendar 20/month at=1:00"),
            ("calendar 20/day", PLAN, "calendar 20/day"),
            ("calendar 20/day", "calendar 9/day rollover=5", "calendar 20/day rollover=5"),
            ("calendar 2/day rollover=0", "calendar 9/day rollover=5", "calendar 2/day rollover=0"),
            ("calendar 20/year", "calendar 9/year from=2026-3-9", "calendar 20/year from=2000-3-9"),
            ("600/m", "calendar 9/month", "600/m"),
            ("600/m", "total 9", "600/m"),
            ("total 9", PLAN, "total 9"),
            ("off", PLAN, "off"),
        ] {
            let merged = limit(replacement).in_place_of(&limit(replaced)).unwrap();
            assert_eq!(merged.unwrap_or(limit(replacement)), limit(in_force), "{replacement}");
        }
    }

    #[test]
    fn too_many_rules_are_an_error_that_names_both_limits() {
        let error = limit("1/s, 2/m, 3/h, 4/2h").in_place_of(&limit("1/s, 5/d, 6/w")).unwrap_err();
        assert!(error.to_string().contains("are over 5 rules"), "{error}");
    }
}
