//! Brings a call to the server that has its key, and never twice by accident.
//!
//! Only a server that is silent, or says that it can't serve, is an outage. No call fails because
//! this process was slow: time limits here only decide whether a call is tried once more.
//!
//! It stands on redis-rs's connection to one server, and not on its cluster connection. That one
//! either resends every command whose reply was lost, or follows no redirection. It also has one
//! connection for each node, on which a `BLOCK` or a `WAIT` would hold up every other call.

mod breaker;
mod call;
mod census;
mod connection;
mod failure;
mod layout;
mod lines;
mod repair;
mod replicas;
mod server;
mod silence;

pub use call::{Call, Effect, millis};
pub use census::Census;
pub use failure::Failure;
pub use layout::{Directory, Group};
pub use server::Server;

use crate::store::Store;
use crate::{Error, Pending, Result};
use arc_swap::ArcSwapOption;
use breaker::Breaker;
use layout::Layout;
use lines::Lines;
use redis::Value;
use redis::cluster_routing::Slot;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, MutexGuard, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};

/// How often a call goes out again after a failure, if that is safe.
const MOST_RESENDS: u32 = 2;
const RESEND_PAUSE: Duration = Duration::from_millis(10);
/// How often a call follows its slot even if its time is up, as it may be in a slow process.
const FEWEST_MOVES: u32 = 5;

pub struct Transport {
    timeout: Duration,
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

/// What keeps the next caller in line from overtaking this one.
type Door<'a> = Option<MutexGuard<'a, ()>>;

impl Store for Arc<Transport> {
    fn send<'a>(&'a self, call: &'a Call, replicas: u32, started: Instant) -> Pending<'a, Value> {
        let replicas = if call.effect == Effect::Read { 0 } else { replicas };
        let timeouts = self.timeout * (1 + u32::from(replicas > 0));
        // A connection adds its own timeout to the block, so there must be room for that too.
        let longest = timeouts.saturating_add(call.block.unwrap_or_default());
        if started.checked_add(longest.saturating_mul(2)).is_none() {
            return Box::pin(async { Err(Error::Invalid("the block is too long".into())) });
        }
        let deadline = started + longest;
        let attempt =
            Attempt { call, started, deadline, block_ends: None, replicas, is_asking: false };
        match call.block {
            Some(block) => Box::pin(self.wait_in_line(attempt, started + block)),
            None => Box::pin(self.deliver(attempt, None)),
        }
    }

    fn groups<'a>(&'a self, keys: &'a [&[u8]], started: Instant) -> Pending<'a, Vec<Vec<usize>>> {
        Box::pin(self.groups_by_slot(keys, started))
    }

    fn census(&self) -> Pending<'_, Census> {
        Box::pin(async {
            let (layout, guide) = self.refresh().await?;
            self.directory.census(&layout, &guide).await
        })
    }
}

impl Transport {
    pub fn new(directory: Directory, timeout: Duration, max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            timeout,
            directory,
            layout: ArcSwapOption::empty(),
            breaker: Breaker::default(),
            discovering: Mutex::default(),
            repairing: Arc::default(),
            refreshed: Instant::now().into(),
            lines: Lines::new(max_connections),
            brief_connections: Semaphore::new(max_connections),
        })
    }

    /// Sends the call to its key's server. It follows redirections, and resends where that is safe.
    async fn deliver(
        self: &Arc<Self>,
        mut attempt: Attempt<'_>,
        mut door: Door<'_>,
    ) -> Result<Value> {
        let Attempt { call, started, deadline, .. } = attempt;
        let (mut redirected_to, mut resends, mut moves) = (None, 0, 0);
        let has_time = || Instant::now() + RESEND_PAUSE < deadline;
        loop {
            let server = match redirected_to.take() {
                Some(server) => server,
                None => self.owner(call.key(), started).await?,
            };
            server.breaker.check().inspect_err(|_| self.repair())?;
            let generation = server.generation();
            let failure = match self.exchange(&server, &attempt, &mut door).await {
                Ok(reply) => {
                    server.breaker.close();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            attempt.is_asking = false;
            let may_move = moves < FEWEST_MOVES || has_time();
            match &failure {
                Failure::Redirected { to, is_for_good } if may_move => {
                    redirected_to = Some(self.directory.server_at(&server, to)?);
                    (attempt.is_asking, moves) = (!is_for_good, moves + 1);
                    if *is_for_good {
                        self.repair();
                    }
                    continue;
                }
                Failure::Migrating if may_move => moves += 1,
                Failure::Final(Error::Overloaded(_)) if has_time() => {}
                Failure::NotRun(_) | Failure::Unanswered(_) | Failure::Silent { .. } => {
                    server.disconnect(generation);
                    self.repair();
                    let may_resend = match (&failure, call.effect) {
                        (Failure::Silent { .. }, _) => false,
                        (Failure::NotRun(_), _) | (_, Effect::Read) => true,
                        (_, effect) => effect == Effect::Repeatable && has_time(),
                    };
                    if !may_resend || resends == MOST_RESENDS {
                        // One connection can be lost while the server is well, with many calls on
                        // it. Only a call that could not even start counts against the server.
                        let counts = !failure.may_have_run();
                        let result = Err(failure.into_error(&server.address));
                        if counts {
                            server.breaker.record(&result);
                        }
                        return result;
                    }
                    resends += 1;
                }
                _ => return Err(failure.into_error(&server.address)),
            }
            sleep(RESEND_PAUSE).await;
        }
    }

    async fn exchange(
        &self,
        server: &Server,
        attempt: &Attempt<'_>,
        door: &mut Door<'_>,
    ) -> Result<Value, Failure> {
        let Attempt { call, block_ends: None, replicas: 0, is_asking: false, .. } = attempt else {
            return Box::pin(self.exchange_alone(server, attempt, door)).await;
        };
        if call.needs_database_0 && !server.uses_database_0() {
            return Box::pin(self.exchange_alone(server, attempt, door)).await;
        }
        // The connection stays open for as long as this holds it.
        let connection = server.shared(call.key());
        connection.send(call.command.clone()).await
    }

    /// Uses a connection that no other call is on.
    async fn exchange_alone(
        &self,
        server: &Server,
        attempt: &Attempt<'_>,
        door: &mut Door<'_>,
    ) -> Result<Value, Failure> {
        let _permit = match attempt.block_ends {
            Some(_) => None,
            None => {
                Some(timeout_at(attempt.deadline, self.brief_connections.acquire()).await.map_err(
                    |_| {
                        Failure::Final(Error::Overloaded(
                            "all of `max_connections` stayed in use".into(),
                        ))
                    },
                )?)
            }
        };
        let is_elsewhere = attempt.call.needs_database_0 && !server.uses_database_0();
        let connection = match is_elsewhere {
            true => server.connect_to_database_0(),
            false => server.borrow().await?,
        };
        if attempt.is_asking {
            connection.send(redis::cmd("ASKING")).await.map_err(Failure::before_the_call)?;
        }
        let mut command = attempt.call.command.clone();
        let block = attempt.block_ends.map(|end| end.saturating_duration_since(Instant::now()));
        command.arg(block.map(|left| ("BLOCK", millis(left).max(1))));
        let reply = connection.send_blocking(command, block.unwrap_or_default());
        *door = None;
        let reply = reply.await?;
        if attempt.replicas > 0 {
            replicas::confirm(&connection, attempt, &reply, self.timeout).await?;
        }
        if !is_elsewhere {
            server.give_back(connection);
        }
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

    /// The groups are in the order of their slots, as in the Python client, so that two callers who
    /// hold them in turn never wait for each other.
    async fn groups_by_slot(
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
}
