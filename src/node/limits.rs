//! What a limit text means on this node: a shared policy, the node's own, or the text itself.

use crate::engine::{CallLimit, Source};
use crate::error::{Quoted, Result};
use crate::policy::{Fields, Policies, Policy, Shared};
use crate::rules::Limit;
use crate::spec::{self, Name, Named};
use crate::stats::Row;
use ahash::AHashMap;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// Limit texts whose meaning is kept. When there are more, all are dropped and parsed anew.
const MAX_RESOLVED: usize = 1_024;

pub struct Resolved {
    pub asked: CallLimit,
    pub(super) row: OnceLock<Row>,
}

pub struct Limits {
    own: Policies,
    shared: Shared,
    resolved: AHashMap<Box<[u8]>, Arc<Resolved>>,
    /// Each is logged once.
    oddities_seen: Vec<spec::Oddity>,
    warn: fn(&str),
}

impl Limits {
    pub fn new(own: Policies, warn: fn(&str)) -> Self {
        let (shared, resolved, oddities_seen) = Default::default();
        Self { own, shared, resolved, oddities_seen, warn }
    }

    #[inline]
    pub fn resolve(&mut self, text: &[u8]) -> Result<Arc<Resolved>> {
        match self.resolved.get(text) {
            Some(known) => Ok(known.clone()),
            None => self.resolve_anew(text),
        }
    }

    #[cold]
    fn resolve_anew(&mut self, text: &[u8]) -> Result<Arc<Resolved>> {
        #[cfg(feature = "panic-test")]
        assert!(text != b"panic", "a test asked for a panic");
        let Named { name, limit: inline, .. } = self.parse(text)?;
        let is_stock = inline.as_ref().is_some_and(Limit::is_stock);
        let policy = name.as_ref().filter(|_| !is_stock).and_then(|name| self.policy(name));
        let (limit, source) = match policy.map(|(policy, source)| (policy.text.clone(), source)) {
            Some((text, source)) => (self.parse(text.as_bytes())?.limit, source),
            None => (inline, Source::Inline),
        };
        if self.resolved.len() >= MAX_RESOLVED {
            self.resolved.clear();
        }
        let resolved =
            Arc::new(Resolved { asked: CallLimit { name, limit, source }, row: OnceLock::new() });
        self.resolved.insert(text.into(), resolved.clone());
        Ok(resolved)
    }

    /// Parses a limit that is about to be used, and warns the first time that one is odd.
    pub fn parse(&mut self, text: &[u8]) -> Result<Named> {
        let named = spec::parse(text)?;
        for oddity in &named.oddities {
            if !self.oddities_seen.contains(oddity) {
                self.oddities_seen.push(*oddity);
                (self.warn)(&format!("in the limit {}, {}", Quoted(text), oddity.explanation()));
            }
        }
        Ok(named)
    }

    pub(super) fn forget_resolved(&mut self) {
        self.resolved.clear();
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
        self.resolved.clear();
        &mut self.own
    }

    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    /// The next call sees whatever is changed through this.
    pub fn shared_mut(&mut self) -> &mut Shared {
        self.resolved.clear();
        &mut self.shared
    }

    /// Takes in the hash's fields, or why it can't be used, and logs the faults that are new. Says
    /// whether a policy has changed.
    pub fn update_shared(&mut self, source: std::result::Result<Fields, String>) -> bool {
        const MOST_LOGGED: usize = 10;
        let known = self.shared.faults.clone();
        let has_changed = match source {
            Ok(fields) => self.shared.apply(&fields),
            Err(fault) => {
                self.shared.reject(fault);
                false
            }
        };
        if self.shared.faults != known {
            let new = self.shared.faults.iter().filter(|fault| known.binary_search(fault).is_err());
            new.take(MOST_LOGGED)
                .for_each(|fault| (self.warn)(&format!("ignored in weir:policies: {fault}")));
        }
        if has_changed {
            self.resolved.clear();
        }
        has_changed
    }
}
