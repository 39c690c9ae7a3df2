//! The connections to one server.

use super::batching::Batcher;
use super::breaker::Breaker;
use super::failure::Failure;
use crate::Result;
use arc_swap::ArcSwapOption;
use futures_util::future::try_join_all;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Cmd, ConnectionAddr, ConnectionInfo, ProtocolVersion};
use redis::{PushInfo, PushKind, Value};
use std::convert::Infallible;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The private connections that are kept for later calls.
const MOST_IDLE: usize = 16;
/// The connections that calls on keys share. On just one, the client and the server would take
/// turns to idle, and a single task would parse every reply.
const LANES: usize = 3;

pub struct Server {
    pub address: String,
    pub breaker: Breaker,
    info: ConnectionInfo,
    timeout: Duration,
    for_keys: Shared<LANES>,
    /// For what concerns the server itself. A Sentinel or a replica needs no other connection.
    for_questions: Shared<1>,
    idle: Mutex<Vec<Connection>>,
}

/// Connections on which concurrent calls are pipelined. They are opened together, when needed.
#[derive(Default)]
struct Shared<const COUNT: usize> {
    connections: ArcSwapOption<Vec<Arc<Connection>>>,
    connecting: tokio::sync::Mutex<()>,
}

impl<const COUNT: usize> Shared<COUNT> {
    async fn get(&self, server: &Server, lane: usize) -> Result<Arc<Connection>, Failure> {
        match self.current(lane) {
            Some(connection) => Ok(connection),
            None => Box::pin(self.open(server, lane)).await,
        }
    }

    fn current(&self, lane: usize) -> Option<Arc<Connection>> {
        let connection = self.connections.load().as_ref().map(|all| all[lane].clone());
        connection.filter(|connection| connection.is_open())
    }

    async fn open(&self, server: &Server, lane: usize) -> Result<Arc<Connection>, Failure> {
        let _turn = self.connecting.lock().await;
        if let Some(connection) = self.current(lane) {
            return Ok(connection);
        }
        let connections = try_join_all((0..COUNT).map(|_| server.connect())).await?;
        let connections = Arc::new(connections.into_iter().map(Arc::new).collect::<Vec<_>>());
        self.connections.store(Some(connections.clone()));
        Ok(connections[lane].clone())
    }
}

pub struct Connection {
    address: String,
    inner: MultiplexedConnection,
    batcher: Batcher,
    is_closed: Arc<AtomicBool>,
}

/// It lives in the connection's task, which also ends without a word when its runtime does.
struct ClosesOnDrop(Arc<AtomicBool>);

impl ClosesOnDrop {
    fn close_if(&self, has_closed: bool) {
        self.0.fetch_or(has_closed, Relaxed);
    }
}

impl Drop for ClosesOnDrop {
    fn drop(&mut self) {
        self.close_if(true);
    }
}

impl Server {
    pub fn new(info: ConnectionInfo, timeout: Duration) -> Arc<Self> {
        // Only on RESP3 does redis-rs report that an idle connection has closed. Without that, the
        // next take would fail with no way to tell that it never arrived.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let tcp = TcpSettings::default().set_nodelay(true);
        Arc::new(Self {
            address: info.addr().to_string(),
            breaker: Breaker::default(),
            info: info.set_redis_settings(settings).set_tcp_settings(tcp),
            timeout,
            for_keys: Shared::default(),
            for_questions: Shared::default(),
            idle: Default::default(),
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

    async fn connect(&self) -> Result<Connection, Failure> {
        let is_closed = Arc::new(AtomicBool::new(false));
        let flag = ClosesOnDrop(is_closed.clone());
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.timeout))
            .set_response_timeout(None)
            .set_push_sender(move |push: PushInfo| {
                flag.close_if(push.kind == PushKind::Disconnection);
                Ok::<(), Infallible>(())
            });
        let failure = |error| Failure::of(&error, &self.address, None);
        let client = redis::Client::open(self.info.clone()).map_err(failure)?;
        let inner = client.get_multiplexed_async_connection_with_config(&config).await;
        let inner = inner.map_err(failure)?;
        Ok(Connection {
            address: self.address.clone(),
            batcher: Batcher::new(inner.clone()),
            inner,
            is_closed,
        })
    }

    /// The connection for calls on `key` that hold up no others. One key's calls keep their order.
    pub async fn shared(&self, key: &[u8]) -> Result<Arc<Connection>, Failure> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        self.for_keys.get(self, hash as usize % LANES).await
    }

    async fn shared_for_questions(&self) -> Result<Arc<Connection>, Failure> {
        self.for_questions.get(self, 0).await
    }

    /// A connection for one caller. Dropping it closes it, which also takes the caller out of line.
    pub async fn borrow(&self) -> Result<Connection, Failure> {
        let next_idle = || self.idle.lock().unwrap().pop();
        match std::iter::from_fn(next_idle).find(Connection::is_open) {
            Some(connection) => Ok(connection),
            None => self.connect().await,
        }
    }

    pub fn give_back(&self, connection: Connection) {
        let mut idle = self.idle.lock().unwrap();
        if idle.len() < MOST_IDLE {
            idle.push(connection);
        }
    }

    /// Makes later calls connect afresh: the old connections may lead nowhere, or to a server that
    /// the host name no longer stands for. Calls under way keep theirs.
    pub fn disconnect(&self) {
        self.for_keys.connections.store(None);
        self.for_questions.connections.store(None);
        self.idle.lock().unwrap().clear();
    }

    pub fn timed_out(&self) -> Failure {
        Failure::Unanswered(format!("no reply within {:?}", self.timeout))
    }

    /// Sends one command that concerns this server, and follows no redirection.
    pub async fn ask(&self, command: &Cmd) -> Result<Value> {
        self.within_timeout(async { self.shared_for_questions().await?.send(command).await }).await
    }

    /// Sends commands in one write. Each has a result of its own.
    pub async fn ask_all(&self, commands: &[Cmd]) -> Result<Vec<Result<Value, Failure>>> {
        self.within_timeout(async { self.shared_for_questions().await?.send_all(commands).await })
            .await
    }

    async fn within_timeout<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T> {
        let result = tokio::time::timeout(self.timeout, work).await;
        result.unwrap_or_else(|_| Err(self.timed_out())).map_err(|failure| {
            if matches!(failure, Failure::Unanswered(_)) {
                self.disconnect();
            }
            failure.into_error(&self.address)
        })
    }
}

impl Connection {
    fn is_open(&self) -> bool {
        !self.is_closed.load(Relaxed)
    }

    pub async fn send(&self, command: &Cmd) -> Result<Value, Failure> {
        let reply = self.batcher.send(command.clone()).await;
        self.check(reply, command)
    }

    async fn send_all(&self, commands: &[Cmd]) -> Result<Vec<Result<Value, Failure>>, Failure> {
        let mut pipeline = redis::Pipeline::with_capacity(commands.len());
        for command in commands {
            pipeline.add_command(command.clone());
        }
        let replies = self.inner.clone().send_packed_commands(&pipeline, 0, commands.len()).await;
        let replies =
            replies.map_err(|error| Failure::of(&error, &self.address, commands.first()))?;
        let check = |(reply, command)| self.check(Ok(reply), command);
        Ok(replies.into_iter().zip(commands).map(check).collect())
    }

    /// Sends a command to a node that is still importing its slot.
    pub async fn send_asking(&self, command: &Cmd) -> Result<Value, Failure> {
        let mut replies = self.send_all(&[redis::cmd("ASKING"), command.clone()]).await?;
        replies.pop().expect("a reply to each command")
    }

    fn check(&self, reply: redis::RedisResult<Value>, command: &Cmd) -> Result<Value, Failure> {
        let error = match reply {
            Ok(Value::ServerError(error)) => error.into(),
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        Err(Failure::of(&error, &self.address, Some(command)))
    }
}
