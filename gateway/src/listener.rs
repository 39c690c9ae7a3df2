//! A port: its bound on connections, its TLS, and its drain at the end.

use crate::arguments::Serving;
use crate::envoy::Services;
use crate::metrics::Metrics;
use crate::resp;
use crate::tls::Tls;
use anyhow::Context;
use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

/// Proxies close an idle connection after two minutes at most. If the gateway closed it first, a
/// request could be on its way.
const IDLE_TIME: Duration = Duration::from_secs(180);
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const MOST_HEADER_BYTES: usize = 128 * 1024;
const MOST_HEADERS: usize = 256;
/// Envoy opens a further connection when one has this many calls under way.
const MOST_CALLS_ON_A_CONNECTION: u32 = 1_024;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

struct Connection {
    stream: TokioIo<Box<dyn Stream>>,
    peer: SocketAddr,
    watcher: Watcher,
    /// It speaks no TLS on a port that does. Health probes are often so, and nothing else may be.
    is_probe: bool,
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<Arc<Tls>>,
    places: Arc<Semaphore>,
    shutdown: GracefulShutdown,
    /// For the connections that hyper doesn't serve.
    is_draining: watch::Sender<bool>,
    metrics: Arc<Metrics>,
}

impl Listener {
    pub async fn bind(
        address: &str,
        options: &Serving,
        tls: Option<Arc<Tls>>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let socket = TcpListener::bind(address.trim()).await;
        Ok(Self {
            socket: socket.with_context(|| format!("can't listen on {address:?} as HOST:PORT"))?,
            tls,
            places: Arc::new(Semaphore::new(options.max_connections.get() as usize)),
            shutdown: GracefulShutdown::new(),
            is_draining: watch::Sender::new(false),
            metrics,
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub async fn serve_grpc(&self, services: Services) {
        self.serve(Some("h2"), move |Connection { stream, watcher, is_probe, .. }| {
            let services = if is_probe { services.only_health() } else { services.clone() };
            let mut server = http2::Builder::new(TokioExecutor::new());
            server.timer(TokioTimer::new()).keep_alive_interval(IDLE_TIME).auto_date_header(false);
            server.max_concurrent_streams(MOST_CALLS_ON_A_CONNECTION);
            // Envoy resets every call that it gives up on. That is no reason to fail its others.
            server.max_pending_accept_reset_streams(MOST_CALLS_ON_A_CONNECTION as usize);
            watcher.watch(server.serve_connection(stream, services))
        })
        .await
    }

    /// Handlers find the peer's `SocketAddr` among a request's extensions.
    pub async fn serve_http(&self, router: Router, for_probes: Router) {
        self.serve(Some("http/1.1"), move |Connection { stream, peer, watcher, is_probe }| {
            let router = if is_probe { &for_probes } else { &router };
            let router = TowerToHyperService::new(router.clone());
            let service = service_fn(move |mut request: hyper::Request<_>| {
                request.extensions_mut().insert(peer);
                router.call(request)
            });
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
            server.max_buf_size(MOST_HEADER_BYTES).max_headers(MOST_HEADERS);
            watcher.watch(server.serve_connection(stream, service))
        })
        .await
    }

    pub async fn serve_resp(&self, port: Arc<resp::Port>) {
        let is_draining = self.is_draining.subscribe();
        self.serve(None, move |Connection { stream, watcher, is_probe, .. }| {
            let (port, is_draining) = (port.clone(), is_draining.clone());
            async move {
                // The drain waits for as long as a watcher lives.
                let _watcher = watcher;
                if is_probe {
                    return Err(io::Error::other("the client speaks no TLS"));
                }
                port.talk(stream.into_inner(), is_draining).await
            }
        })
        .await
    }

    /// Closes the port, and waits until the requests that have begun are answered.
    pub async fn drain(self) {
        drop(self.socket);
        self.is_draining.send_replace(true);
        self.shutdown.shutdown().await;
    }

    /// `protocol` is the name that TLS announces, if it has one.
    async fn serve<F, E>(
        &self,
        protocol: Option<&'static str>,
        talk: impl Fn(Connection) -> F + Clone + Send + 'static,
    ) where
        F: Future<Output = Result<(), E>> + Send,
        E: std::error::Error + Send + Sync + 'static,
    {
        loop {
            let (stream, peer) = match self.socket.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    warn!("can't accept a connection: {error}");
                    sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                    continue;
                }
            };
            let Ok(place) = self.places.clone().try_acquire_owned() else {
                self.metrics.refused_connections.inc();
                continue;
            };
            let (tls, watcher, talk) = (self.tls.clone(), self.shutdown.watcher(), talk.clone());
            tokio::spawn(async move {
                let talked = async move {
                    let opened = timeout(HANDSHAKE_TIME, open(stream, tls, protocol)).await;
                    let (stream, is_probe) = opened??;
                    let stream = TokioIo::new(stream);
                    anyhow::Ok(talk(Connection { stream, peer, watcher, is_probe }).await?)
                };
                if let Err(error) = talked.await {
                    debug!("the connection from {peer} failed: {error:#}");
                }
                drop(place);
            });
        }
    }
}

/// Gives the stream, and whether it lacks the port's TLS.
async fn open(
    stream: TcpStream,
    tls: Option<Arc<Tls>>,
    protocol: Option<&str>,
) -> io::Result<(Box<dyn Stream>, bool)> {
    stream.set_nodelay(true)?;
    // A Redis client may be idle for ever, so only this frees the place of one whose host is gone.
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(IDLE_TIME))?;
    let Some(tls) = tls else { return Ok((Box::new(stream), false)) };
    let mut first_byte = [0];
    stream.peek(&mut first_byte).await?;
    if first_byte != [TLS_HANDSHAKE] {
        return Ok((Box::new(stream), true));
    }
    Ok((Box::new(tls.acceptor(protocol).accept(stream).await?), false))
}
