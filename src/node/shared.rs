//! The one [`Node`] of a loaded module.

use super::policies::Policies;
use super::stats::{Outcome, Row, Stats};
use super::top::Top;
use crate::error::{Error, Result, invalid};
use crate::limit::{self, Limit, Name};
use crate::time::Time;
use ahash::AHashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

/// Limit texts whose meaning is kept. When there are more, all are dropped and parsed anew.
const MAX_RESOLVED: usize = 1_024;

/// What a limit text means on this node.
pub struct Resolved {
    pub limit: Limit,
    name: Option<Name>,
    /// Found when the limit first decides a take, so that peeks and errors use up no row.
    row: OnceLock<Row>,
    pub is_policy: bool,
}

#[derive(Default)]
pub struct Node {
    /// When the module and the data had both loaded, on a clock that never steps.
    started: Option<Instant>,
    pub top: Top,
    policies: Policies,
    stats: Stats,
    resolved: AHashMap<Box<[u8]>, Arc<Resolved>>,
}

impl Node {
    #[inline]
    pub fn resolve(&mut self, text: &[u8]) -> Result<Arc<Resolved>> {
        match self.resolved.get(text) {
            Some(known) => Ok(known.clone()),
            None => self.parse(text),
        }
    }

    #[cold]
    fn parse(&mut self, text: &[u8]) -> Result<Arc<Resolved>> {
        #[cfg(feature = "panic-test")]
        assert!(text != b"panic", "a test asked for a panic");
        let limit::Named { name, limit: inline } = limit::parse(text)?;
        let is_stock = inline.as_ref().is_some_and(|limit| limit.meter.is_stock());
        let policy =
            name.as_ref().and_then(|name| self.policies.table.get(name)).filter(|_| !is_stock);
        let is_policy = policy.is_some();
        let limit = policy.map(|policy| policy.limit.clone()).or(inline).ok_or_else(|| {
            let name = name.as_ref().map_or("", limit::Name::as_str);
            invalid!(
                "this node has no policy {name}; set one, or add a default as in '@{name} 100/1m'"
            )
        })?;
        if self.resolved.len() >= MAX_RESOLVED {
            self.resolved.clear();
        }
        let resolved = Arc::new(Resolved { limit, name, row: OnceLock::new(), is_policy });
        self.resolved.insert(text.into(), resolved.clone());
        Ok(resolved)
    }

    pub fn restart_warm_up(&mut self) {
        self.started = Some(Instant::now());
    }

    /// How far the warm-up of `limit` has come. The clock is read only if it has one.
    #[inline]
    pub fn uptime_ms(&self, limit: &Limit) -> u64 {
        let started = self.started.filter(|_| limit.warmup_ms.is_some());
        started.map_or(0, |started| started.elapsed().as_millis() as u64)
    }

    #[inline]
    pub fn row_of(&mut self, resolved: &Resolved) -> Row {
        let find = || resolved.name.clone().map_or(Row::OTHER, |name| self.stats.row(name));
        *resolved.row.get_or_init(find)
    }

    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// The next call sees whatever is changed through this.
    pub fn policies_mut(&mut self) -> &mut Policies {
        self.resolved.clear();
        &mut self.policies
    }

    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    pub fn reset_stats(&mut self) {
        self.resolved.clear();
        (self.stats, self.top) = Default::default();
    }

    #[inline]
    pub fn count(&mut self, row: Row, outcome: Outcome, key: &[u8], now: Time) {
        self.stats.count(row, outcome);
        if outcome == Outcome::Refused {
            self.top.count(key, now);
        }
    }
}

/// Commands run on one thread, so nothing ever waits for this lock.
static NODE: Mutex<Option<Node>> = Mutex::new(None);

pub fn start(policies: Policies) {
    *NODE.lock().unwrap_or_else(PoisonError::into_inner) =
        Some(Node { policies, started: Some(Instant::now()), ..Node::default() });
}

pub fn stop() {
    *NODE.lock().unwrap_or_else(PoisonError::into_inner) = None;
    jiff::tz::db().reset();
}

/// `work` must not call the server, through which another module could call back in.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Node) -> T) -> Result<T> {
    let mut node = NODE.lock().unwrap_or_else(PoisonError::into_inner);
    node.as_mut().map(work).ok_or_else(|| Error::Internal("the module is not loaded".into()))
}

/// For INFO, which a crash report also asks for, perhaps from inside [`with`].
pub fn try_with<T>(work: impl FnOnce(&Node) -> T) -> Option<T> {
    let node = match NODE.try_lock() {
        Err(std::sync::TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        other => other.ok()?,
    };
    node.as_ref().map(work)
}
