//! An axum application on a port, and requests to it over real HTTP.

use crate::servers::Server;
use axum::routing::get;
use axum::{Extension, Router};
use std::collections::HashMap;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use weir_client::{Decision, RateLimitLayer};

pub struct Site(pub SocketAddr);

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HashMap<String, String>,
    pub body: String,
}

pub fn application(layer: RateLimitLayer) -> Router {
    let left = async |Extension(decision): Extension<Decision>| format!("{:?}", decision.remaining);
    Router::new().route("/health", get(async || "well")).fallback(left).layer(layer)
}

impl Site {
    pub async fn serve(application: Router) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let site = Self(socket.local_addr().unwrap());
        let service = application.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(socket.listen(4_096).unwrap(), service).into_future());
        site
    }

    pub async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.0).await.unwrap()
    }

    /// `headers` is lines, each with its line break.
    pub async fn get(&self, path: &str, headers: &str) -> Answer {
        Self::exchange(self.connect().await, &format!("GET {path}"), headers).await
    }

    /// `what` is a method and a path.
    pub async fn send(socket: &mut TcpStream, what: &str, headers: &str) {
        let request =
            format!("{what} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n{headers}\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
    }

    pub async fn exchange(mut socket: TcpStream, what: &str, headers: &str) -> Answer {
        Self::send(&mut socket, what, headers).await;
        let mut text = String::new();
        socket.read_to_string(&mut text).await.unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let mut headers = HashMap::<String, String>::new();
        for (name, value) in head.lines().filter_map(|line| line.split_once(": ")) {
            headers
                .entry(name.into())
                .and_modify(|all| *all += &format!(", {value}"))
                .or_insert(value.into());
        }
        Answer { status: head[9..12].parse().unwrap(), headers, body: body.into() }
    }
}

pub fn keys(server: &Server) -> Vec<String> {
    let mut keys: Vec<_> =
        server.client().ok("KEYS *").items().iter().map(ToString::to_string).collect();
    keys.sort();
    keys
}
