//! What a limit text means: a shared policy, one of the node's own, or the text itself.

use super::{Fields, Plans, Policies, Policy, Shared};
use crate::limit::{Calendar, Limit, Name, Named};
use crate::{Quoted, Result, invalid};
use ahash::AHashMap;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// Limit texts whose meaning is kept. When there are more, all are dropped and parsed anew.
const MAX_RESOLVED: usize = 1_024;

/// Where the limit in force came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::FromRepr)]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Inline,
    Node,
    Shared,
    Override,
}

/// What a call's limit text means. A key's override comes before it.
#[derive(Debug)]
pub struct CallLimit {
    pub name: Option<Name>,
    /// The policy of that name, or else the rules in the text. `None` if there is neither.
    pub limit: Option<Arc<Limit>>,
    /// The rules in the text, whether or not a policy replaces them.
    pub written: Option<Arc<Limit>>,
    /// See [`Limit::may_mean_wallet`]. Only the key can tell.
    pub(crate) may_mean_wallet: bool,
    pub source: Source,
    /// Each clause in its one spelling, for DETAIL.
    pub(crate) spellings: Vec<Arc<str>>,
    /// What `limit` or else `written` says of a history. See [`Limit::history`].
    pub(crate) history: Option<(Calendar, u16)>,
    pub(crate) plans: Plans,
    /// Where the name's statistics are, for whoever keeps them.
    pub row: OnceLock<usize>,
}

impl CallLimit {
    /// `policy` is what replaces the `written` rules, and where it came from.
    pub fn new(
        name: Option<Name>,
        written: Option<Limit>,
        policy: Option<(Limit, Source)>,
        plans: Plans,
    ) -> Self {
        let written = written.map(Arc::new);
        let (limit, source) = match policy {
            Some((limit, source)) => (Some(Arc::new(limit)), source),
            None => (written.clone(), Source::Inline),
        };
        let clauses = limit.iter().flat_map(|limit| &limit.clauses);
        let spellings = clauses.map(|clause| clause.to_string().into()).collect();
        let may_mean_wallet = written.as_deref().is_some_and(Limit::may_mean_wallet);
        let history = limit.iter().chain(&written).find_map(|limit| limit.history());
        let row = OnceLock::new();
        Self { name, limit, written, may_mean_wallet, source, spellings, history, plans, row }
    }

    /// The clause at `place` of the limit, in its one spelling.
    pub fn spelling(&self, place: usize) -> Option<&Arc<str>> {
        self.spellings.get(place)
    }

    #[inline]
    pub(crate) fn required(&self) -> Result<&Arc<Limit>> {
        self.limit.as_ref().ok_or_else(|| {
            let name = self.name.as_ref().map_or("", Name::as_str);
            let advice = format!("set one, or add a default as in '@{name} 100/1m'");
            invalid!("this node has no policy {name}; {advice}")
        })
    }
}

/// The policies in force, and the meaning of the limit texts that calls have brought of late.
#[derive(Default)]
pub struct Limits {
    own: Policies,
    shared: Shared,
    resolved: AHashMap<Box<[u8]>, Arc<CallLimit>>,
    /// Made when it is first needed after a change.
    plans: Option<Plans>,
    hides_plans: bool,
    /// Each is logged once.
    oddities_seen: Vec<&'static str>,
    warn: Option<fn(&str)>,
}

impl Limits {
    /// `warn` writes a line to the log.
    pub fn new(own: Policies, warn: fn(&str)) -> Self {
        Self { own, warn: Some(warn), ..Self::default() }
    }

    #[inline]
    pub fn resolve(&mut self, text: &[u8]) -> Result<Arc<CallLimit>> {
        match self.resolved.get(text) {
            Some(known) => Ok(known.clone()),
            None => self.resolve_anew(text),
        }
    }

    #[cold]
    fn resolve_anew(&mut self, text: &[u8]) -> Result<Arc<CallLimit>> {
        let Named { name, limit: written, .. } = self.parse(text)?;
        let is_guarded =
            written.as_ref().is_some_and(|limit| limit.is_stock() || limit.is_wallet());
        let found = name.as_ref().filter(|_| !is_guarded).and_then(|name| self.policy(name));
        let mut policy = None;
        if let Some((Policy { text, limit }, source)) =
            found.map(|(policy, from)| (policy.clone(), from))
        {
            // This warns if the policy is odd.
            self.parse(text.as_bytes())?;
            let merged = written.as_ref().map_or(Ok(None), |own| limit.in_place_of(own))?;
            policy = Some((merged.unwrap_or(limit), source));
        }
        if self.resolved.len() >= MAX_RESOLVED {
            self.resolved.clear();
        }
        let resolved = Arc::new(CallLimit::new(name, written, policy, self.plans()));
        self.resolved.insert(text.into(), resolved.clone());
        Ok(resolved)
    }

    /// Parses a limit that is about to be used, and warns the first time that one is odd.
    pub fn parse(&mut self, text: &[u8]) -> Result<Named> {
        let named = crate::limit::parse(text)?;
        for oddity in &named.oddities {
            if !self.oddities_seen.contains(oddity) {
                self.oddities_seen.push(oddity);
                self.warn.inspect(|warn| warn(&format!("in the limit {}, {oddity}", Quoted(text))));
            }
        }
        Ok(named)
    }

    pub fn forget_resolved(&mut self) {
        self.resolved.clear();
        self.plans = None;
    }

    /// For a store that keeps the policies fresh only while calls need them. While they are hidden,
    /// a call on a key that follows one gives [`crate::Error::PlansUnread`].
    pub fn hide_plans(&mut self, hides_plans: bool) {
        self.hides_plans = hides_plans;
        self.forget_resolved();
    }

    pub(crate) fn plans(&mut self) -> Plans {
        let plans = self.plans.take().unwrap_or_else(|| {
            let in_force = self.in_force().into_iter();
            let limits = in_force.map(|(name, policy)| (name.clone(), policy.limit.clone().into()));
            Plans((!self.hides_plans).then(|| Arc::new(limits.collect())))
        });
        self.plans.insert(plans).clone()
    }

    /// The policy in force under `name`.
    pub fn policy(&self, name: &Name) -> Option<(&Policy, Source)> {
        let shared = self.shared.table.get(name).map(|policy| (policy, Source::Shared));
        shared.or_else(|| self.own.table.get(name).map(|policy| (policy, Source::Node)))
    }

    pub fn in_force(&self) -> BTreeMap<&Name, &Policy> {
        self.own.table.iter().chain(&self.shared.table).collect()
    }

    pub fn own(&self) -> &Policies {
        &self.own
    }

    /// The next call sees whatever is changed through this.
    pub fn own_mut(&mut self) -> &mut Policies {
        self.forget_resolved();
        &mut self.own
    }

    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    /// The next call sees whatever is changed through this.
    pub fn shared_mut(&mut self) -> &mut Shared {
        self.forget_resolved();
        &mut self.shared
    }

    /// Takes in the hash's fields, or why it can't be used, and logs changes and new faults. Says
    /// whether a policy has changed.
    pub fn update_shared(&mut self, source: std::result::Result<Fields, String>) -> bool {
        const MOST_LOGGED: usize = 10;
        let known = self.shared.faults.clone();
        let mut changes = Vec::new();
        match source {
            Ok(fields) => changes = self.shared.apply(&fields),
            Err(fault) => self.shared.reject(fault),
        }
        let faults = self.shared.faults.iter().filter(|fault| known.binary_search(fault).is_err());
        let faults =
            faults.take(MOST_LOGGED).map(|fault| format!("ignored in weir:policies: {fault}"));
        let warn = self.warn.unwrap_or(|_| ());
        changes.iter().cloned().chain(faults).for_each(|line| warn(&line));
        if !changes.is_empty() {
            self.forget_resolved();
        }
        !changes.is_empty()
    }
}
