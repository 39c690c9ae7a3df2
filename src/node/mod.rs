//! What belongs to this server and not to its data: policies, statistics, the callers who wait and
//! the keys that need cleaning. None of it is stored in keys or replicated.

mod watch_list;

use crate::error::Result;
use crate::host::Cursor;
use crate::stats::Stats;
use crate::store::KeyName;
use crate::waiting::{Line, Terms, Ticket};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use watch_list::WatchList;
use weir_core::policy::{self, CallLimit, Inbox};
use weir_core::{Limits, Reply};

#[derive(Default)]
pub struct Node {
    /// When the module and the data had both loaded, on a clock that never steps.
    pub started: Option<Instant>,
    pub limits: Limits,
    pub stats: Stats,
    pub line: Line,
    /// One for each blocked client. It outlasts the client's place in the line, since from Redis 7.4
    /// on the server asks for the reply only later in its loop.
    pub refusals: BTreeMap<Ticket, LastRefusal>,
    pub watched: WatchList,
    pub sweep: Option<Sweep>,
    /// As of the last tick.
    pub does_server_evict: bool,
    pub inbox: Inbox,
    /// When the shared policies were last read from their hash, and last announced by another node.
    pub shared_read: Option<Instant>,
    pub shared_heard: Option<Instant>,
    /// Whether CL.SHARE has changed the table, and waiters and other nodes are yet to hear of it.
    pub has_untold_share: bool,
}

/// A walk over the keyspace that is under way, for the keys that the watch list has missed.
pub struct Sweep {
    pub database: i32,
    pub cursor: Cursor,
    /// Whether the cursor has yet to reach the database's end.
    pub has_more: bool,
    /// The sorted sets that the last step found, and that are yet to be cleaned.
    pub found: Vec<Box<[u8]>>,
}

/// What a waiting caller is told if its time runs out.
pub struct LastRefusal {
    pub at_ms: u64,
    pub reply: Reply,
    /// Each key with its limit, for the statistics.
    pub keys: Vec<(KeyName, Arc<CallLimit>)>,
    pub terms: Terms,
    /// What the caller is told instead, if it is sent to another node.
    pub error: Option<String>,
}

/// Commands run on one thread, so nothing ever waits for this lock. It is empty after an unload.
static NODE: Mutex<Option<Node>> = Mutex::new(None);

/// Its holder must not call the server, through which another module could call back in.
pub fn lock() -> MutexGuard<'static, Option<Node>> {
    NODE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start(load_arguments: &[&[u8]]) -> Result<()> {
    let limits = Limits::new(policy::from_load_arguments(load_arguments)?, crate::host::warn);
    *lock() = Some(Node { limits, ..Node::default() });
    Ok(())
}

pub fn stop() {
    *lock() = None;
    jiff::tz::db().reset();
}

/// Runs `work` under the [`lock`]. Before a load or after an unload it gets an empty node.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Node) -> T) -> T {
    work(lock().get_or_insert_default())
}

/// For INFO, which a crash report also asks for, perhaps from inside [`with`].
pub fn try_with<T>(work: impl FnOnce(&Node) -> T) -> Option<T> {
    NODE.clear_poison();
    NODE.try_lock().ok()?.as_ref().map(work)
}

/// The time since the module and the data had both loaded, which a warm-up goes by.
pub fn uptime() -> Duration {
    with(|node| node.started).map_or(Duration::ZERO, |at| at.elapsed())
}
