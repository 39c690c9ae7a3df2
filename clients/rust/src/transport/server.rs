//! The connections to one server.

use super::batching::Batcher;
use super::breaker::Breaker;
use super::failure::Failure;
use crate::Result;
use arc_swap::ArcSwapOption;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Cmd, ConnectionAddr, ConnectionInfo, ProtocolVersion};
use redis::{PushInfo, PushKind, Value};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The private connections that are kept for later calls.
const MOST_IDLE: usize = 16;

pub struct Server {
    pub address: String,
    pub breaker: Breaker,
    info: ConnectionInfo,
    timeout: Duration,
    /// Concurrent calls are pipelined on this one.
    shared: ArcSwapOption<Connection>,
    connecting: tokio::sync::Mutex<()>,
    idle: Mutex<Vec<Connection>>,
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
            shared: ArcSwapOption::empty(),
            connecting: Default::default(),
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

    /// The connection that all calls share, unless they would hold up the others.
    pub async fn shared(&self) -> Result<Arc<Connection>, Failure> {
        let current = || self.shared.load_full().filter(|connection| connection.is_open());
        if let Some(connection) = current() {
            return Ok(connection);
        }
        let _turn = self.connecting.lock().await;
        if let Some(connection) = current() {
            return Ok(connection);
        }
        let connection = Arc::new(Box::pin(self.connect()).await?);
        self.shared.store(Some(connection.clone()));
        Ok(connection)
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
        self.shared.store(None);
        self.idle.lock().unwrap().clear();
    }

    pub fn timed_out(&self) -> Failure {
        Failure::Unanswered(format!("no reply within {:?}", self.timeout))
    }

    /// Sends one command that concerns this server, and follows no redirection.
    pub async fn ask(&self, command: &Cmd) -> Result<Value> {
        self.within_timeout(async { self.shared().await?.send(command).await }).await
    }

    /// Sends commands in one write. Each has a result of its own.
    pub async fn ask_all(&self, commands: &[Cmd]) -> Result<Vec<Result<Value, Failure>>> {
        self.within_timeout(async { self.shared().await?.send_all(commands).await }).await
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
