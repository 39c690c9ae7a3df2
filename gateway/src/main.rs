//! Weir's rate limits for Envoy, nginx, Traefik, Caddy and any Redis client.
//!
//! A request arrives through a [`listener`]. [`envoy`] or [`auth`] finds the [`rules`] that apply
//! to it, and charges their keys in the [`store`]. A Redis client names its own keys and limits,
//! and [`resp`] passes its commands on.

#![forbid(unsafe_code)]

mod arguments;
mod auth;
mod check;
mod envoy;
mod http;
mod listener;
mod metrics;
mod reload;
mod resp;
mod rules;
mod store;
mod tls;
mod warnings;

use arc_swap::ArcSwap;
use arguments::{Answering, Arguments};
use clap::Parser;
use futures_util::future::OptionFuture;
use listener::Listener;
use metrics::Metrics;
use reload::Reloader;
use rules::{Files, Rules};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use store::Store;
use tls::Tls;
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};
use warnings::Warnings;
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
    reports: envoy::Reports,
    bad_request_warnings: Warnings,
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
        let report = match &arguments.request[..] {
            [] => rules.listing(),
            request => check::routes_of(request, &rules, &arguments.answering.addresses()?)?,
        };
        return Ok(write!(std::io::stdout(), "{report}")?);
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
            refuse_to_ignore_runtime_root()?;
            warn!("there is no --config, so /auth allows each address 60 requests a minute");
            (None, Rules::compile(&Files::built_in(), counting.no_module)?)
        }
    };
    info!("loaded {rules}");
    let metrics = Arc::new(Metrics::new());
    let gateway = Arc::new(Gateway {
        rules: ArcSwap::from_pointee(rules),
        store: Store::open(counting, metrics.clone()).await?,
        metrics,
        addresses: answering.addresses()?,
        answering,
        reports: envoy::Reports::default(),
        bad_request_warnings: Warnings::default(),
    });
    if let Some(reloader) = reloader {
        tokio::spawn(reloader.run(gateway.clone(), hangup));
    }

    let tls = Tls::start(&serving)?;
    let bind = |address| Listener::bind(address, &serving, tls.clone(), gateway.metrics.clone());
    let (grpc, http) = (bind(&serving.grpc).await?, bind(&serving.http).await?);
    let services = envoy::Services::new(gateway.clone()).await?;
    let mut ports = format!("gRPC on {} and HTTP on {}", grpc.address()?, http.address()?);
    let mut resp = None;
    if let Some(address) = serving.resp.as_deref().filter(|address| !address.trim().is_empty()) {
        let password = serving.resp_password.as_deref();
        let port = resp::Port::new(gateway.clone(), address, password).await?;
        let listener = bind(address).await?;
        ports += &format!(" and RESP on {}", listener.address()?);
        resp = Some((listener, port));
    }
    info!("serving {ports}");
    let serve_resp = resp.as_ref().map(|(listener, port)| listener.serve_resp(port.clone()));
    tokio::select! {
        () = grpc.serve_grpc(services.clone()) => {}
        () = http.serve_http(http::router(gateway.clone()), http::router_for_probes()) => {}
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

/// With the settings of envoyproxy/ratelimit and no rules, every request of Envoy's would pass.
fn refuse_to_ignore_runtime_root() -> anyhow::Result<()> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let Some(root) = variable("RUNTIME_ROOT") else { return Ok(()) };
    let mut folder = PathBuf::from(root);
    folder.extend(variable("RUNTIME_SUBDIRECTORY"));
    folder.push(variable("RUNTIME_APPDIRECTORY").unwrap_or("config".into()));
    anyhow::bail!("RUNTIME_ROOT is set, but the gateway doesn't read it: give --config {folder:?}")
}
