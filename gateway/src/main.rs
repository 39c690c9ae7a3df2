//! Weir's rate limits for Envoy, nginx, Traefik, Caddy and any Redis client.
//!
//! A request arrives through a [`listener`]. [`envoy`] or [`auth`] finds the [`rules`] that apply
//! to it, and charges their keys in the [`store`]. A Redis client names its own keys and limits,
//! and [`resp`] passes its commands on.

#![forbid(unsafe_code)]

mod arguments;
mod auth;
mod envoy;
mod http;
mod listener;
mod metrics;
mod reload;
mod resp;
mod rules;
mod store;

use arc_swap::ArcSwap;
use arguments::{Answering, Arguments};
use clap::Parser;
use futures_util::future::OptionFuture;
use listener::Listener;
use metrics::Metrics;
use reload::Reloader;
use rules::{Files, Rules};
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use store::Store;
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};
use weir_client::Addresses;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long requests that have begun may take to end, after SIGTERM.
const DRAIN_TIME: Duration = Duration::from_secs(10);

/// What every request needs.
pub struct Gateway {
    rules: ArcSwap<Rules>,
    store: Store,
    metrics: Arc<Metrics>,
    addresses: Addresses,
    answering: Answering,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let logger = tracing_subscriber::fmt().with_max_level(arguments.log).with_target(false);
    // Otherwise it would panic, in trying to report that nobody reads the log any more.
    logger.log_internal_errors(false).with_writer(std::io::stderr).init();
    match run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("weir-gateway: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> anyhow::Result<()> {
    if let (true, Some(path)) = (arguments.check, &arguments.config) {
        let rules = Rules::compile(&Files::read(path)?, arguments.counting.no_module)?;
        return Ok(write!(std::io::stdout(), "{}", rules.listing())?);
    }
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut runtime = runtime::Builder::new_current_thread();
    if let threads @ 2.. = arguments.serving.threads.get() {
        runtime = runtime::Builder::new_multi_thread();
        runtime.worker_threads(threads.into());
    }
    runtime.enable_all().build()?.block_on(serve(arguments))
}

async fn serve(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { config, serving, answering, counting, .. } = arguments;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangup = signal(SignalKind::hangup())?;

    let (reloader, rules) = match config {
        Some(path) => Reloader::start(path, counting.no_module)
            .map(|(reloader, rules)| (Some(reloader), rules))?,
        None => {
            warn!("there is no --config, so /auth allows each address 60 requests a minute");
            (None, Rules::compile(&Files::built_in(), counting.no_module)?)
        }
    };
    info!("loaded {rules}");
    // The peer is the proxy, whatever its address is.
    let addresses = Addresses::default().trusted_hops(1);
    let proxies = answering.trusted_proxies.iter().filter(|proxy| !proxy.trim().is_empty());
    let metrics = Arc::new(Metrics::new());
    let gateway = Arc::new(Gateway {
        rules: ArcSwap::from_pointee(rules),
        store: Store::new(counting, metrics.clone())?,
        metrics,
        addresses: addresses.trusted_proxies(proxies)?,
        answering,
    });
    if let Some(reloader) = reloader {
        tokio::spawn(reloader.run(gateway.clone(), hangup));
    }

    let grpc = Listener::bind(&serving.grpc, &serving, Some("h2"), gateway.metrics.clone()).await?;
    let http =
        Listener::bind(&serving.http, &serving, Some("http/1.1"), gateway.metrics.clone()).await?;
    let services = envoy::Services::new(gateway.clone()).await?;
    let mut ports = format!("gRPC on {} and HTTP on {}", grpc.address()?, http.address()?);
    let mut resp = None;
    if let Some(address) = serving.resp.as_deref().filter(|address| !address.trim().is_empty()) {
        let password = serving.resp_password.as_deref();
        let port = resp::Port::new(gateway.clone(), address, password).await?;
        let listener = Listener::bind(address, &serving, None, gateway.metrics.clone()).await?;
        ports += &format!(" and RESP on {}", listener.address()?);
        resp = Some((listener, port));
    }
    info!("serving {ports}");
    let serve_resp = resp.as_ref().map(|(listener, port)| listener.serve_resp(port.clone()));
    tokio::select! {
        () = grpc.serve_grpc(services.clone()) => {}
        () = http.serve_http(http::router(gateway)) => {}
        Some(()) = OptionFuture::from(serve_resp) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }

    info!("draining");
    services.stop_being_healthy().await;
    let drain_resp = OptionFuture::from(resp.map(|(listener, _)| listener.drain()));
    let drained = async { tokio::join!(grpc.drain(), http.drain(), drain_resp) };
    if tokio::time::timeout(DRAIN_TIME, drained).await.is_err() {
        warn!("some connections were still open after {DRAIN_TIME:?}");
    }
    Ok(())
}
