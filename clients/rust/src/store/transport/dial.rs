//! Opens a socket to a server, and logs in.

use super::credentials::{Credentials, CredentialsHook};
use super::failure::Failure;
use crate::Error;
use crate::seldom::Seldom;
use futures_util::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, ConnectionAddr, ConnectionInfo, RedisConnectionInfo};
use redis::{RedisError, RedisResult, Value};
use socket2::{SockRef, TcpKeepalive};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

/// Balancers and firewalls forget a connection that is silent for a few minutes, and tell neither end.
const KEEP_ALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5));
/// How often an open connection looks for new credentials.
const LOGIN_INTERVAL: Duration = Duration::from_secs(3);

/// What all connections to a deployment's servers have in common.
#[derive(Clone)]
pub struct Dialer {
    pub timeout: Duration,
    pub hook: Option<Arc<CredentialsHook>>,
    #[cfg(feature = "tls")]
    pub tls: Arc<super::Tls>,
}

/// Reads and writes a connection's socket, and ends when that closes.
type Driver = BoxFuture<'static, ()>;

impl Dialer {
    /// The connection works for as long as its driver is polled. Nobody is logged in yet.
    pub async fn open(
        &self,
        address: &ConnectionAddr,
    ) -> RedisResult<(MultiplexedConnection, Driver)> {
        match address {
            ConnectionAddr::Tcp(host, port) => speak_resp(tcp(host, *port).await?).await,
            #[cfg(feature = "tls")]
            ConnectionAddr::TcpTls { host, port, .. } => {
                speak_resp(self.tls.secure(tcp(host, *port).await?, host).await?).await
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => {
                speak_resp(tokio::net::UnixStream::connect(path).await?).await
            }
            _ => Err((redis::ErrorKind::InvalidClientConfig, "this build can't reach it").into()),
        }
    }

    async fn credentials(&self, info: &ConnectionInfo) -> crate::Result<Option<Credentials>> {
        let settings = info.redis_settings();
        let user = settings.username().map(String::from);
        let Some(hook) = &self.hook else {
            return Ok(settings
                .password()
                .map(|password| Credentials { user, password: password.into() }));
        };
        let credentials = hook.current().await?;
        Ok(Some(Credentials { user: credentials.user.or(user), ..credentials }))
    }

    /// Logs in, and chooses the protocol and the database. Returns the credentials that it used.
    pub async fn log_in(
        &self,
        connection: &mut MultiplexedConnection,
        info: &ConnectionInfo,
    ) -> Result<Option<Credentials>, Failure> {
        let credentials = self.credentials(info).await.map_err(Failure::Final)?;
        let node = info.addr().to_string();
        let failure = |error: RedisError| Failure::of(&error, &node, None);
        let mut hello = redis::cmd("HELLO");
        hello.arg(3);
        if let Some(Credentials { user, password }) = &credentials {
            hello.arg(("AUTH", user.as_deref().unwrap_or("default"), password));
        }
        match (exchange(connection, &hello).await, &credentials) {
            (Err(error), Some(credentials)) if lacks_resp3(&error) => {
                exchange(connection, &auth(credentials)).await.map_err(failure)?;
            }
            (Err(error), _) if !lacks_resp3(&error) => return Err(failure(error)),
            _ => {}
        }
        if let database @ 1.. = info.redis_settings().db() {
            let selected = exchange(connection, redis::cmd("SELECT").arg(database)).await;
            selected.map_err(|error| match failure(error) {
                Failure::Final(Error::Command(fault)) => {
                    Failure::Final(Error::Invalid(format!("can't use {node}: {fault}")))
                }
                other => other,
            })?;
        }
        Ok(credentials)
    }

    /// Logs in again whenever the hook has new credentials. Some hosts close a connection whose token
    /// has run out. It never ends.
    pub async fn stay_logged_in(
        &self,
        mut connection: MultiplexedConnection,
        info: &ConnectionInfo,
        mut used: Option<Credentials>,
    ) {
        while self.hook.is_some() {
            tokio::time::sleep(LOGIN_INTERVAL).await;
            let current = self.credentials(info).await.ok().flatten();
            let Some(new) = current.filter(|current| Some(current) != used.as_ref()) else {
                continue;
            };
            match exchange(&mut connection, &auth(&new)).await {
                Ok(_) => used = Some(new),
                Err(error) => {
                    static FAILURES: Seldom = Seldom::new();
                    let error = Failure::of(&error, "", None).into_error(&info.addr().to_string());
                    FAILURES.warn(format_args!("the new credentials could not be used: {error}"));
                }
            }
        }
        std::future::pending().await
    }
}

async fn tcp(host: &str, port: u16) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEP_ALIVE)?;
    Ok(stream)
}

/// With these settings redis-rs sends nothing of its own. It reads replies in either protocol.
async fn speak_resp(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> RedisResult<(MultiplexedConnection, Driver)> {
    let settings = RedisConnectionInfo::default().set_skip_set_lib_name();
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let (connection, driver) =
        MultiplexedConnection::new_with_config(&settings, stream, config).await?;
    Ok((connection, Box::pin(driver)))
}

async fn exchange(connection: &mut MultiplexedConnection, command: &Cmd) -> RedisResult<Value> {
    connection.send_packed_command(command).await?.extract_error()
}

fn auth(Credentials { user, password }: &Credentials) -> Cmd {
    redis::cmd("AUTH").arg(user).arg(password).take()
}

/// A proxy that knows no `HELLO` may ask for the password before it looks at the command.
fn lacks_resp3(error: &RedisError) -> bool {
    let is_unknown = error.detail().is_some_and(|detail| detail.starts_with("unknown command"));
    is_unknown || matches!(error.code(), Some("NOPROTO" | "NOAUTH"))
}
