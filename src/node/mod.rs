//! What belongs to this server and not to its data: policies, statistics, the callers who wait and
//! the keys that need cleaning. None of it is stored in keys or replicated.

mod watch_list;

use crate::error::{Error, Result};
use crate::stats::Stats;
use crate::waiting::{Line, Ticket, Waiter};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use watch_list::WatchList;
use weir_core::limit::Name;
use weir_core::policy::{self, Inbox};
use weir_core::{Limits, Reply};

#[derive(Default)]
pub struct Node {
    /// When the module and the data had both loaded, on a clock that never steps.
    pub started: Option<Instant>,
    pub limits: Limits,
    pub stats: Stats,
    pub line: Line<LastRefusal>,
    /// Callers who have left the line and are still owed their refusal. From Redis 7.4 on, the
    /// server asks for that only later in its loop.
    pub timed_out: BTreeMap<Ticket, Waiter<LastRefusal>>,
    pub watched: WatchList,
    pub inbox: Inbox,
    /// When the shared policies were last read from their hash, and last announced by another node.
    pub shared_read: Option<Instant>,
    pub shared_heard: Option<Instant>,
    /// Whether CL.SHARE has changed the table, and waiters and other nodes are yet to hear of it.
    pub has_untold_share: bool,
}

/// What a waiting caller is told if its time runs out.
pub struct LastRefusal {
    pub at_ms: u64,
    pub reply: Reply,
    /// The `@name` of each key's limit, for the statistics.
    pub names: Vec<Option<Name>>,
    /// What the caller is told instead, if it is sent to another node.
    pub error: Option<String>,
}

impl Node {
    pub fn reset_stats(&mut self) {
        // A resolved limit remembers its row.
        self.limits.forget_resolved();
        self.stats = Stats::default();
    }
}

/// Commands run on one thread, so nothing ever waits for this lock.
static NODE: Mutex<Option<Node>> = Mutex::new(None);

pub fn start(load_arguments: &[&[u8]]) -> Result<()> {
    let limits = Limits::new(policy::from_load_arguments(load_arguments)?, crate::host::warn);
    *lock() = Some(Node { limits, ..Node::default() });
    Ok(())
}

pub fn stop() {
    *lock() = None;
    jiff::tz::db().reset();
}

/// Its holder must not call the server, through which another module could call back in.
#[inline]
pub fn lock() -> MutexGuard<'static, Option<Node>> {
    NODE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
pub fn not_loaded() -> Error {
    Error::Internal("the module is not loaded".into())
}

/// Runs `work` under the [`lock`].
#[inline]
pub fn with<T>(work: impl FnOnce(&mut Node) -> T) -> Result<T> {
    lock().as_mut().map(work).ok_or_else(not_loaded)
}

/// For INFO, which a crash report also asks for, perhaps from inside [`with`].
pub fn try_with<T>(work: impl FnOnce(&Node) -> T) -> Option<T> {
    let node = match NODE.try_lock() {
        Err(std::sync::TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        other => other.ok()?,
    };
    node.as_ref().map(work)
}

/// It tells how far a warm-up has come.
pub fn uptime() -> Duration {
    with(|node| node.started).ok().flatten().map_or(Duration::ZERO, |at| at.elapsed())
}
