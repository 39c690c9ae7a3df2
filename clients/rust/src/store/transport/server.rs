//! The connections to one server.
//!
//! Each runtime that makes calls has its own, so one that stands still holds up no other.

use super::breaker::Breaker;
use super::connection::Connection;
use super::dial::Dialer;
use super::failure::Failure;
use crate::{Error, Pending};
use arc_swap::ArcSwap;
use futures_util::future::join_all;
use redis::{Cmd, ConnectionAddr, ConnectionInfo, Value};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::time::Instant;

/// The private connections that are kept for later calls.
const MOST_IDLE: usize = 16;
/// A private connection that was idle for longer is tried before it is used. If a firewall has
/// dropped it silently, a call that waits in line would notice only at the end of its block.
const TRUSTED_IDLE_TIME: Duration = Duration::from_secs(1);
/// The connections that calls on keys share. On just one, the client and the server would take
/// turns to idle, and a single task would parse every reply.
const LANES: usize = 3;

pub struct Server {
    pub address: String,
    pub breaker: Breaker,
    info: ConnectionInfo,
    dialer: Dialer,
    for_keys: Shared<LANES>,
    /// For what concerns the server itself. A Sentinel or a replica needs no other connection.
    for_questions: Shared<1>,
    /// Each with the time of its last use.
    idle: Mutex<Vec<(Connection, Instant)>>,
    /// How often the connections have been given up.
    generation: AtomicU64,
}

/// Connections on which concurrent calls are pipelined: `COUNT` for each runtime. They are opened
/// together, so that a flood which uses up the process's files finds them open.
#[derive(Default)]
struct Shared<const COUNT: usize> {
    sets: ArcSwap<Vec<[Arc<Connection>; COUNT]>>,
    opening: Mutex<()>,
}

impl<const COUNT: usize> Shared<COUNT> {
    fn get(&self, server: &Server, lane: usize) -> Arc<Connection> {
        let runtime = Handle::current().id();
        let is_ours = |set: &&[Arc<Connection>; COUNT]| set[0].runtime == runtime;
        if let Some(set) = self.sets.load().iter().find(is_ours).filter(|set| set[lane].is_open()) {
            return set[lane].clone();
        }
        let _turn = self.opening.lock().unwrap();
        let sets = self.sets.load();
        let ours: [_; COUNT] = std::array::from_fn(|lane| {
            let old = sets.iter().find(is_ours).map(|set| &set[lane]).filter(|old| old.is_open());
            old.cloned().unwrap_or_else(|| Arc::new(server.connect()))
        });
        let others =
            sets.iter().filter(|set| !is_ours(set) && set.iter().any(|lane| lane.is_open()));
        self.sets.store(Arc::new(others.cloned().chain([ours.clone()]).collect()));
        ours[lane].clone()
    }
}

impl Server {
    pub fn new(info: ConnectionInfo, dialer: Dialer) -> Arc<Self> {
        Arc::new(Self {
            address: info.addr().to_string(),
            breaker: Breaker::default(),
            info,
            dialer,
            for_keys: Shared::default(),
            for_questions: Shared::default(),
            idle: Default::default(),
            generation: AtomicU64::new(0),
        })
    }

    /// How to reach a server that this one has named: with the same login and TLS settings. A
    /// server that doesn't know its own host gives an empty one.
    pub fn neighbour(&self, host: &str, port: u16) -> ConnectionInfo {
        let mut address = match self.info.addr() {
            ConnectionAddr::Unix(_) => ConnectionAddr::Tcp("localhost".into(), port),
            address => address.clone(),
        };
        if let ConnectionAddr::Tcp(own_host, own_port)
        | ConnectionAddr::TcpTls { host: own_host, port: own_port, .. } = &mut address
        {
            *own_port = port;
            if !host.is_empty() {
                *own_host = host.into();
            }
        }
        self.info.clone().set_addr(address)
    }

    fn connect(&self) -> Connection {
        Connection::open(self.info.clone(), self.dialer.clone())
    }

    /// A connection for one caller, to database 0 whatever the URL says.
    pub fn connect_to_database_0(&self) -> Connection {
        let settings = self.info.redis_settings().clone().set_db(0);
        Connection::open(self.info.clone().set_redis_settings(settings), self.dialer.clone())
    }

    pub fn uses_database_0(&self) -> bool {
        self.info.redis_settings().db() == 0
    }

    /// The connection for calls on `key` that hold up no others. One key's calls keep their order.
    pub fn shared(&self, key: &[u8]) -> Arc<Connection> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        self.for_keys.get(self, hash as usize % LANES)
    }

    /// A connection for one caller, which has just answered. Dropping it closes it, which also
    /// takes the caller out of line.
    pub async fn borrow(&self) -> Result<Connection, Failure> {
        // Every user may run HELLO, unlike PING. A proxy that doesn't know it has answered too.
        let greet = async |connection: &Connection| match connection.send(redis::cmd("HELLO")).await
        {
            Ok(_) | Err(Failure::Final(Error::Command(_))) => Ok(()),
            Err(failure) => Err(failure.before_the_call()),
        };
        let generation = self.generation();
        if let Some((connection, used)) = self.take_idle() {
            if used.elapsed() < TRUSTED_IDLE_TIME || greet(&connection).await.is_ok() {
                return Ok(connection);
            }
            self.disconnect(generation);
        }
        let connection = self.connect();
        greet(&connection).await?;
        Ok(connection)
    }

    fn take_idle(&self) -> Option<(Connection, Instant)> {
        let mut idle = self.idle.lock().unwrap();
        let runtime = Handle::current().id();
        idle.retain(|(connection, _)| connection.is_open());
        let latest = idle.iter().rposition(|(connection, _)| connection.runtime == runtime)?;
        Some(idle.remove(latest))
    }

    pub fn give_back(&self, connection: Connection) {
        let mut idle = self.idle.lock().unwrap();
        if idle.len() < MOST_IDLE {
            idle.push((connection, Instant::now()));
        }
    }

    /// Read it before a call, for [`disconnect`](Self::disconnect).
    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// Makes later calls connect afresh: the old connections may lead nowhere, or to a server that
    /// the host name no longer stands for. Calls under way keep theirs. Of the many calls that fail
    /// in one `generation` only the first does this, so that the rest spare the new connections.
    pub fn disconnect(&self, generation: u64) {
        if self.generation.compare_exchange(generation, generation + 1, Relaxed, Relaxed).is_ok() {
            self.for_keys.sets.store(Arc::default());
            self.for_questions.sets.store(Arc::default());
            self.idle.lock().unwrap().clear();
        }
    }

    /// Sends one command that concerns this server, and follows no redirection.
    pub fn ask<'a>(&'a self, command: &'a Cmd) -> Pending<'a, Value> {
        Box::pin(async move {
            let mut replies = self.ask_all(std::slice::from_ref(command)).await?;
            let reply = replies.pop().expect("a reply to each command");
            reply.map_err(|failure| failure.into_error(&self.address))
        })
    }

    /// Sends commands together. Each has a result of its own, unless the connection fails.
    pub fn ask_all<'a>(&'a self, commands: &'a [Cmd]) -> Pending<'a, Vec<Result<Value, Failure>>> {
        Box::pin(async move {
            let generation = self.generation();
            let connection = self.for_questions.get(self, 0);
            let replies: Vec<_> = commands.iter().map(|one| connection.send(one.clone())).collect();
            let replies = join_all(replies).await;
            let mut failures = replies.iter().filter_map(|reply| reply.as_ref().err());
            if let Some(failure) = failures.find(|failure| failure.may_have_run()) {
                self.disconnect(generation);
                return Err(failure.clone().into_error(&self.address));
            }
            Ok(replies)
        })
    }
}
