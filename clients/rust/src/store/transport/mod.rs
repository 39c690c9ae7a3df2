//! Brings a call to the server that has its key, and never twice by accident.
//!
//! Only a server that is silent, or says that it can't serve, is an outage. No call fails because
//! this process was slow: time limits here only decide whether a call is tried once more.
//!
//! It stands on redis-rs's connection to one server, and not on its cluster connection. That one
//! either resends every command whose reply was lost, or follows no redirection. It also has one
//! connection for each node, on which a `BLOCK` or a `WAIT` would hold up every other call.

mod breaker;
mod census;
mod connection;
mod credentials;
mod delivery;
mod dial;
mod failure;
mod layout;
mod lines;
mod repair;
mod replicas;
mod server;
mod silence;
mod slots;
#[cfg(feature = "tls")]
mod tls;

pub use census::Census;
pub use credentials::{Credentials, CredentialsHook};
pub use dial::Dialer;
pub use failure::Failure;
pub use layout::{Directory, Group};
pub use server::Server;
pub use slots::groups_by_slot;
#[cfg(feature = "tls")]
pub use tls::{CertificatesHook, Tls};

use crate::wire::call::{Call, Effect};
use crate::{Error, Pending, Result};
use arc_swap::ArcSwapOption;
use breaker::Breaker;
use layout::Layout;
use lines::Lines;
use redis::Value;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

pub struct Transport {
    pub timeout: Duration,
    directory: Directory,
    /// Empty until a server has answered.
    layout: ArcSwapOption<Layout>,
    /// Guards the search for the first layout, as each server's breaker guards the calls to it.
    breaker: Breaker,
    /// Whoever holds it searches for the first layout. It has the last failure, and when that was.
    discovering: Mutex<Option<(Instant, Error)>>,
    repairing: Arc<Mutex<()>>,
    /// When the layout was last asked for.
    refreshed: std::sync::Mutex<Instant>,
    /// For what seems to be one server: whether it is a proxy before shards.
    has_hidden_slots: OnceLock<bool>,
    lines: Lines,
    /// Bounds the connections that calls have to themselves for a moment, as for `WAIT`.
    brief_connections: Semaphore,
}

/// One sending of a call.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    call: &'a Call,
    started: Instant,
    /// After this, a call that may have run is not sent again.
    deadline: Instant,
    /// Until when the server may keep it in line.
    block_ends: Option<Instant>,
    /// The replicas that must confirm it.
    replicas: u32,
    /// Whether a migrating slot sent the call to this server.
    is_asking: bool,
}

impl Transport {
    /// A write returns once `replicas` have it. A block is counted from `started`.
    pub fn send<'a>(
        self: &'a Arc<Self>,
        call: &'a Call,
        replicas: u32,
        started: Instant,
    ) -> Pending<'a, Value> {
        let replicas = if call.effect == Effect::Read { 0 } else { replicas };
        let timeouts = self.timeout * (1 + u32::from(replicas > 0));
        // A connection adds its own timeout to the block, so there must be room for that too.
        let longest =
            timeouts.saturating_add(call.block.as_ref().map_or(Duration::ZERO, |block| block.time));
        if started.checked_add(longest.saturating_mul(2)).is_none() {
            return Box::pin(async { Err(Error::Invalid("the block is too long".into())) });
        }
        let deadline = started + longest;
        let attempt =
            Attempt { call, started, deadline, block_ends: None, replicas, is_asking: false };
        match &call.block {
            Some(block) => Box::pin(self.wait_in_line(attempt, block)),
            None => Box::pin(self.deliver(attempt, None)),
        }
    }

    /// Every server of the deployment.
    pub fn census(&self) -> Pending<'_, Census> {
        Box::pin(async {
            let (layout, guide) = self.refresh().await?;
            self.directory.census(&layout, &guide).await
        })
    }

    pub fn new(directory: Directory, timeout: Duration, max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            timeout,
            directory,
            layout: ArcSwapOption::empty(),
            breaker: Breaker::default(),
            discovering: Mutex::default(),
            repairing: Arc::default(),
            refreshed: Instant::now().into(),
            has_hidden_slots: OnceLock::new(),
            lines: Lines::new(max_connections),
            brief_connections: Semaphore::new(max_connections),
        })
    }

    /// The server that has `key`, as far as is known.
    pub async fn owner(self: &Arc<Self>, key: &[u8], started: Instant) -> Result<Arc<Server>> {
        self.follow_sentinel(started);
        let known = self.layout.load().as_ref().map(|layout| layout.owner(key));
        let owner = match known {
            Some(owner) => owner,
            None => Box::pin(self.layout(started)).await?.owner(key),
        };
        owner.ok_or_else(|| {
            self.repair();
            Error::Unavailable("no node of the cluster serves the key's slot".into())
        })
    }

    /// Whether one server has both keys, as far as is known.
    pub fn have_one_owner(&self, key: &[u8], other_key: &[u8]) -> bool {
        let layout = self.layout.load();
        let address_of = |key| Some(layout.as_ref()?.owner(key)?.address.clone());
        address_of(key) == address_of(other_key)
    }

    /// As far as is known.
    pub fn is_cluster(&self) -> bool {
        matches!(self.layout.load().as_deref(), Some(Layout::Cluster { .. }))
    }

    /// The layout as it is known. The first call has to look for it.
    async fn layout(self: &Arc<Self>, started: Instant) -> Result<Arc<Layout>> {
        if let Some(layout) = self.layout.load_full() {
            return Ok(layout);
        }
        self.breaker.check().inspect_err(|_| self.repair())?;
        let mut last_failure = self.discovering.lock().await;
        if let Some(layout) = self.layout.load_full() {
            return Ok(layout);
        }
        // A search that failed while this call waited for it speaks for this call too.
        let result = match last_failure.as_ref().filter(|(failed, _)| *failed > started) {
            Some((_, error)) => Err(error.clone()),
            None => {
                let result = self.refresh().await.map(|(layout, _)| layout);
                *last_failure = result.as_ref().err().map(|error| (Instant::now(), error.clone()));
                result
            }
        };
        self.breaker.record(&result);
        if matches!(result, Err(Error::Unavailable(_))) {
            self.repair();
        }
        result
    }

    /// Records the present layout. It returns the server that told it too.
    async fn refresh(&self) -> Result<(Arc<Layout>, Arc<Server>)> {
        *self.refreshed.lock().unwrap() = Instant::now();
        let (layout, guide) = self.directory.discover(self.layout.load_full().as_deref()).await?;
        let layout = Arc::new(layout);
        self.layout.store(Some(layout.clone()));
        Ok((layout, guide))
    }
}
