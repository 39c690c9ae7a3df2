//! Brings a call to the server that has its key, within the timeout, and never twice by accident.
//!
//! It stands on redis-rs's connection to one server, and not on its cluster connection. That one
//! either resends every command whose reply was lost, or follows no redirection. It also has one
//! connection for each node, on which a `BLOCK` or a `WAIT` would hold up every other call.

mod batching;
mod breaker;
mod call;
mod census;
mod failure;
mod layout;
mod repair;
mod replicas;
mod server;

pub use call::{Call, Effect, millis};
pub use failure::Failure;
pub use layout::{Directory, Group};
pub use server::Server;

use crate::{Error, Result};
use arc_swap::ArcSwapOption;
use breaker::Breaker;
use layout::Layout;
use redis::Value;
use redis::cluster_routing::Slot;
use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// How often a call goes out again after a failure, if that is safe.
const MOST_RESENDS: u32 = 2;
const RESEND_PAUSE: Duration = Duration::from_millis(10);
/// A timer that fires later than this shows that the process was too busy to run its tasks.
const LATE: Duration = Duration::from_millis(20);

pub struct Transport {
    pub timeout: Duration,
    directory: Directory,
    /// Empty until a server has answered.
    layout: ArcSwapOption<Layout>,
    /// Guards the search for the first layout, as each server's breaker guards the calls to it.
    breaker: Breaker,
    discovering: Mutex<()>,
    repairing: Arc<Mutex<()>>,
    /// When the layout was last asked for.
    refreshed: std::sync::Mutex<Instant>,
}

/// One sending of a call.
struct Attempt<'a> {
    call: &'a Call,
    started: Instant,
    /// The replicas that must confirm it.
    replicas: u32,
    /// Whether a migrating slot sent the call to this server.
    is_asking: bool,
}

impl Transport {
    pub fn new(directory: Directory, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            timeout,
            directory,
            layout: ArcSwapOption::empty(),
            breaker: Breaker::default(),
            discovering: Mutex::default(),
            repairing: Arc::default(),
            refreshed: Instant::now().into(),
        })
    }

    /// The time is counted from `started`. Waiting in line or for replicas comes on top of it.
    pub async fn send(
        self: &Arc<Self>,
        call: &Call,
        replicas: u32,
        started: Instant,
    ) -> Result<Value> {
        let replicas = if call.effect == Effect::Read { 0 } else { replicas };
        let timeouts = self.timeout * (1 + u32::from(replicas > 0));
        let deadline = started.checked_add(timeouts.saturating_add(call.block.unwrap_or_default()));
        let deadline = deadline.ok_or_else(|| Error::Invalid("the block is too long".into()))?;
        let mut attempt = Attempt { call, started, replicas, is_asking: false };
        let (mut redirected_to, mut resends) = (None, 0);
        loop {
            let server = match redirected_to.take() {
                Some(server) => server,
                None => self.owner(call.key(), started).await?,
            };
            server.breaker.check().inspect_err(|_| self.repair())?;
            let failure =
                match self.finish_by(deadline, pin!(self.exchange(&server, &attempt))).await {
                    Some(Ok(reply)) => {
                        server.breaker.close();
                        return Ok(reply);
                    }
                    Some(Err(failure)) => failure,
                    None => server.timed_out(),
                };
            let has_time = Instant::now() + RESEND_PAUSE < deadline;
            attempt.is_asking = false;
            match &failure {
                Failure::Redirected { to, is_for_good } if Instant::now() < deadline => {
                    redirected_to = Some(self.directory.server_at(&server, to)?);
                    attempt.is_asking = !is_for_good;
                    if *is_for_good {
                        self.repair();
                    }
                }
                Failure::Migrating if has_time => sleep(RESEND_PAUSE).await,
                Failure::NotRun(_) | Failure::Unanswered(_) => {
                    server.disconnect();
                    self.repair();
                    let is_safe =
                        call.effect != Effect::Once || matches!(failure, Failure::NotRun(_));
                    if !(is_safe && has_time && resends < MOST_RESENDS) {
                        let result = Err(failure.into_error(&server.address));
                        server.breaker.record(&result);
                        return result;
                    }
                    resends += 1;
                    sleep(RESEND_PAUSE).await;
                }
                _ => return Err(failure.into_error(&server.address)),
            }
        }
    }

    /// `None` if the deadline comes first. Time in which this process stood still is no fault of the
    /// server, so it is made up for once, up to a timeout.
    pub async fn finish_by<T>(
        &self,
        deadline: Instant,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> Option<T> {
        match timeout_at(deadline, &mut work).await {
            Ok(result) => Some(result),
            Err(_) if deadline.elapsed() < LATE => None,
            Err(_) => Box::pin(timeout(deadline.elapsed().min(self.timeout), work)).await.ok(),
        }
    }

    async fn exchange(&self, server: &Server, attempt: &Attempt<'_>) -> Result<Value, Failure> {
        if attempt.call.block.is_none() && attempt.replicas == 0 && !attempt.is_asking {
            return server.shared(attempt.call.key()).await?.send(&attempt.call.command).await;
        }
        Box::pin(self.exchange_alone(server, attempt)).await
    }

    /// Uses a connection that no other call is on.
    async fn exchange_alone(
        &self,
        server: &Server,
        attempt: &Attempt<'_>,
    ) -> Result<Value, Failure> {
        let connection = server.borrow().await?;
        let mut command = attempt.call.command.clone();
        if let Some(block) = attempt.call.block {
            let left = block.saturating_sub(attempt.started.elapsed());
            command.arg("BLOCK").arg(millis(left).max(1));
        }
        let reply = match attempt.is_asking {
            true => connection.send_asking(&command).await?,
            false => connection.send(&command).await?,
        };
        if attempt.replicas > 0 {
            let write = (attempt.call.key(), &reply);
            replicas::confirm(&connection, write, attempt.replicas, self.timeout).await?;
        }
        server.give_back(connection);
        Ok(reply)
    }

    async fn owner(self: &Arc<Self>, key: &[u8], started: Instant) -> Result<Arc<Server>> {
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

    /// The layout as it is known. The first call has to look for it.
    async fn layout(self: &Arc<Self>, started: Instant) -> Result<Arc<Layout>> {
        if let Some(layout) = self.layout.load_full() {
            return Ok(layout);
        }
        self.breaker.check().inspect_err(|_| self.repair())?;
        let search = async {
            let _turn = self.discovering.lock().await;
            match self.layout.load_full() {
                Some(layout) => Ok(layout),
                None => Ok(self.refresh().await?.0),
            }
        };
        let result =
            self.finish_by(started + self.timeout, pin!(search)).await.unwrap_or_else(|| {
                let first = &self.directory.seeds[0];
                Err(first.timed_out().into_error(&first.address))
            });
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

    /// The positions of `keys`, in groups that one command can serve: those of each slot in a
    /// cluster, and otherwise all. The groups are in the order of their slots, as in the Python
    /// client, so that two callers who hold them in turn never wait for each other.
    pub async fn groups(
        self: &Arc<Self>,
        keys: &[&[u8]],
        started: Instant,
    ) -> Result<Vec<Vec<usize>>> {
        let mut by_slot = HashMap::<_, Vec<_>>::new();
        for (position, key) in keys.iter().enumerate() {
            by_slot.entry(Slot::for_key(key)).or_default().push(position);
        }
        if by_slot.is_empty() {
            return Err(Error::Invalid("a call needs at least one key".into()));
        }
        if by_slot.len() == 1 || matches!(*self.layout(started).await?, Layout::Single(_)) {
            return Ok(vec![(0..keys.len()).collect()]);
        }
        // redis-rs doesn't tell a slot's number.
        let number = |slot: Slot| (0..).map_while(Slot::new).position(|other| other == slot);
        let mut groups: Vec<_> = by_slot.into_iter().collect();
        groups.sort_by_cached_key(|(slot, _)| number(*slot));
        Ok(groups.into_iter().map(|(_, group)| group).collect())
    }

    pub async fn census(&self) -> Result<census::Census> {
        let (layout, guide) = self.refresh().await?;
        self.directory.census(&layout, &guide).await
    }
}
