//! A port: its bound on connections, its TLS, and its drain at the end.

use crate::arguments::Serving;
use crate::envoy::Services;
use crate::metrics::Metrics;
use crate::resp;
use anyhow::Context;
use axum::Router;
use futures_util::FutureExt;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tracing::{debug, warn};

/// Proxies close an idle connection after two minutes at most. If the gateway closed it first, a
/// request could be on its way.
const IDLE_TIME: Duration = Duration::from_secs(180);
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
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
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    places: Arc<Semaphore>,
    shutdown: GracefulShutdown,
    /// For the connections that hyper doesn't serve.
    is_draining: watch::Sender<bool>,
    metrics: Arc<Metrics>,
}

impl Listener {
    /// `protocol` is the name that TLS announces, if it has one.
    pub async fn bind(
        address: &str,
        options: &Serving,
        protocol: Option<&str>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let tls = tls(options, protocol)?;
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
        self.serve(move |Connection { stream, watcher, .. }| {
            let mut server = http2::Builder::new(TokioExecutor::new());
            server.timer(TokioTimer::new()).keep_alive_interval(IDLE_TIME).auto_date_header(false);
            server.max_concurrent_streams(MOST_CALLS_ON_A_CONNECTION);
            // Envoy resets every call that it gives up on. That is no reason to fail its others.
            server.max_pending_accept_reset_streams(MOST_CALLS_ON_A_CONNECTION as usize);
            watcher.watch(server.serve_connection(stream, services.clone()))
        })
        .await
    }

    /// Handlers find the peer's `SocketAddr` among a request's extensions.
    pub async fn serve_http(&self, router: Router) {
        self.serve(move |Connection { stream, peer, watcher }| {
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
        self.serve(move |Connection { stream, watcher, .. }| {
            let talk = port.clone().talk(stream.into_inner(), is_draining.clone());
            // The drain waits for as long as a watcher lives.
            talk.inspect(|_| drop(watcher))
        })
        .await
    }

    /// Closes the port, and waits until the requests that have begun are answered.
    pub async fn drain(self) {
        drop(self.socket);
        self.is_draining.send_replace(true);
        self.shutdown.shutdown().await;
    }

    async fn serve<F, E>(&self, talk: impl Fn(Connection) -> F + Clone + Send + 'static)
    where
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
                    let stream = TokioIo::new(open(stream, tls).await?);
                    anyhow::Ok(talk(Connection { stream, peer, watcher }).await?)
                };
                if let Err(error) = talked.await {
                    debug!("the connection from {peer} failed: {error:#}");
                }
                drop(place);
            });
        }
    }
}

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    // A Redis client may be idle for ever, so only this frees the place of one whose host is gone.
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(IDLE_TIME))?;
    Ok(match tls {
        Some(tls) => Box::new(timeout(HANDSHAKE_TIME, tls.accept(stream)).await??),
        None => Box::new(stream),
    })
}

fn tls(options: &Serving, protocol: Option<&str>) -> anyhow::Result<Option<TlsAcceptor>> {
    let (Some(cert), Some(key)) = (&options.tls_cert, &options.tls_key) else { return Ok(None) };
    #[allow(deprecated, reason = "the client uses ring, and one provider is enough to build")]
    let provider = Arc::new(ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider.clone());
    let config = config.with_safe_default_protocol_versions()?;
    let config = match &options.tls_client_ca {
        None => config.with_no_client_auth(),
        Some(path) => {
            let mut roots = RootCertStore::empty();
            certificates(path)?.into_iter().try_for_each(|root| roots.add(root))?;
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            config.with_client_cert_verifier(verifier.build()?)
        }
    };
    let private_key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("can't read a private key from {}", key.display()))?;
    let mut config = config
        .with_single_cert(certificates(cert)?, private_key)
        .with_context(|| format!("can't serve {} with {}", cert.display(), key.display()))?;
    config.alpn_protocols = protocol.into_iter().map(Vec::from).collect();
    Ok(Some(Arc::new(config).into()))
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("can't read certificates from {}", path.display()))?;
    anyhow::ensure!(!found.is_empty(), "{} has no certificate in PEM", path.display());
    Ok(found)
}
