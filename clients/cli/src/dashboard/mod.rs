//! `weir-cli dashboard`. This file serves the pages, which the others make.

mod keys;
mod names;
mod overview;

use anyhow::Context;
use askama::Template;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use overview::Checkup;
use std::convert::Infallible;
use std::io::Write;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::{LocalSet, spawn_local};
use weir_client::{Node, Weir};

const HTML: &str = "text/html; charset=utf-8";
const ONLY_OWN_FILES: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(clap::Args)]
pub struct Options {
    /// Where to serve the pages. They have no login, so whoever can reach them sees the keys
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8090")]
    listen: String,
    /// A further name to answer to, such as that of a proxy in front
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
}

struct Site {
    weir: Weir,
    host_names: Vec<String>,
    /// A page is made under this lock, so that many readers are no flood for the servers.
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// While no node can list the others, the last list serves, and shows which are down.
    nodes: Vec<Node>,
    checkup: Option<Checkup>,
}

#[derive(Template)]
#[template(path = "trouble.html")]
struct Trouble {
    search: String,
    what: String,
}

pub async fn run(weir: Weir, options: Options, out: &mut impl Write) -> anyhow::Result<()> {
    let Options { listen, mut hosts } = options;
    let listener = TcpListener::bind(&listen).await;
    let listener = listener.with_context(|| format!("can't listen on {listen}"))?;
    writeln!(out, "The dashboard is at http://{}/", listener.local_addr()?)?;
    console::set_colors_enabled(false);
    hosts.extend(listen.rsplit_once(':').map(|(name, _)| name.into()));
    hosts.push("localhost".into());
    let site = Rc::new(Site { weir, host_names: hosts, memory: Mutex::default() });
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(spawn_local(site.clone().serve(stream))),
                // The process has no file to spare, until some connection ends.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    };
    LocalSet::new().run_until(accept).await
}

impl Site {
    async fn serve(self: Rc<Self>, stream: tokio::net::TcpStream) {
        let service = service_fn(|request| {
            let site = self.clone();
            async move { Ok::<_, Infallible>(site.answer(&request).await) }
        });
        let mut http = http1::Builder::new();
        // A reader that leaves is no trouble of ours.
        let _ = http.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: &Request<Incoming>) -> Response<String> {
        if !self.is_asked_by_own_name(request) {
            let advice = "To answer to this host name, start the dashboard with --host NAME.";
            return response(StatusCode::MISDIRECTED_REQUEST, "text/plain", advice.into());
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return trouble(StatusCode::METHOD_NOT_ALLOWED, "The dashboard only reads.".into());
        }
        let file = |kind, text: &str| response(StatusCode::OK, kind, text.into());
        let key = match request.uri().path() {
            "/style.css" => return file("text/css", include_str!("../../templates/style.css")),
            "/refresh.js" => {
                return file("text/javascript", include_str!("../../templates/refresh.js"));
            }
            "/" => None,
            "/key" => keys::name_in(request.uri().query().unwrap_or_default()),
            _ => return trouble(StatusCode::NOT_FOUND, "There is no such page.".into()),
        };
        match self.page(key).await {
            Ok(page) => response(StatusCode::OK, HTML, page),
            Err(error) => trouble(StatusCode::BAD_GATEWAY, format!("{error:#}")),
        }
    }

    /// A page of another site can have its own name point here, and would then be let to read ours.
    /// It can't do that with an address.
    fn is_asked_by_own_name(&self, request: &Request<Incoming>) -> bool {
        let host = request.headers().get(header::HOST).map(HeaderValue::as_bytes);
        host.and_then(|host| Authority::try_from(host).ok()).is_some_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self.host_names.iter().any(|own| own.eq_ignore_ascii_case(name))
        })
    }

    async fn page(&self, key: Option<Vec<u8>>) -> anyhow::Result<String> {
        let Memory { nodes, checkup } = &mut *self.memory.lock().await;
        match self.weir.nodes().await {
            Ok(now) => *nodes = now,
            Err(error) if nodes.is_empty() => return Err(error.into()),
            Err(_) => {}
        }
        match key {
            Some(key) => keys::page(&self.weir, nodes, &key).await,
            None => overview::page(&self.weir, nodes, checkup).await,
        }
    }
}

fn trouble(status: StatusCode, what: String) -> Response<String> {
    let page = Trouble { search: String::new(), what: crate::text::printable(what) };
    response(status, HTML, page.to_string())
}

fn response(status: StatusCode, kind: &'static str, body: String) -> Response<String> {
    Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, kind)
        .header(header::CONTENT_SECURITY_POLICY, ONLY_OWN_FILES)
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::CACHE_CONTROL, "no-store")
        .body(body)
        .expect("the headers are constants")
}
