//! A relay in front of a server, which can lose replies.

use crate::servers::Server;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{Mutex, MutexGuard};

pub struct Relay {
    pub url: String,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    to_lose: AtomicUsize,
    writes: AtomicUsize,
    /// While it is locked, a command with `BLOCK` is not passed on.
    gate: Mutex<()>,
}

impl Relay {
    pub async fn start(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self {
            url: format!("redis://{}", listener.local_addr().unwrap()),
            counts: Arc::default(),
        };
        let (socket, counts) = (server.path("socket"), relay.counts.clone());
        tokio::spawn(async move {
            loop {
                let client = listener.accept().await.unwrap().0;
                tokio::spawn(pass(
                    client,
                    UnixStream::connect(&socket).await.unwrap(),
                    counts.clone(),
                ));
            }
        });
        relay
    }

    /// The server runs the next `count` of Weir's commands, and the connection closes in place of
    /// each reply.
    pub fn lose_replies(&self, count: usize) {
        self.counts.to_lose.store(count, SeqCst);
    }

    /// Commands with `BLOCK` reach the server only when the guard is dropped.
    pub async fn hold_back_waiters(&self) -> MutexGuard<'_, ()> {
        self.counts.gate.lock().await
    }

    /// How many pieces Weir's commands have arrived in.
    pub fn writes(&self) -> usize {
        self.counts.writes.load(SeqCst)
    }
}

async fn pass(
    mut client: TcpStream,
    mut server: UnixStream,
    counts: Arc<Counts>,
) -> std::io::Result<()> {
    let (mut request, mut reply, mut is_doomed) = (vec![0; 65_536], vec![0; 65_536], false);
    client.set_nodelay(true)?;
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request = &request[..length?];
                if request.is_empty() {
                    return Ok(());
                }
                if request.windows(4).any(|bytes| bytes == b"\nCL.") {
                    counts.writes.fetch_add(1, SeqCst);
                    is_doomed |= counts.to_lose.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                }
                if request.windows(6).any(|bytes| bytes == b"\nBLOCK") {
                    drop(counts.gate.lock().await);
                }
                server.write_all(request).await?;
            }
            length = server.read(&mut reply) => {
                let reply = &reply[..length?];
                if reply.is_empty() || is_doomed {
                    return Ok(());
                }
                client.write_all(reply).await?;
            }
        }
    }
}
