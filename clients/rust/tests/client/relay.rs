//! A relay in front of a server, which can lose, delay and record Weir's commands and its script.

use crate::servers::Server;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{Mutex, MutexGuard, oneshot};

pub struct Relay {
    pub url: String,
    counts: Arc<Counts>,
    /// The relay has a thread of its own, which ends when this is dropped.
    _stop: oneshot::Sender<()>,
}

#[derive(Default)]
struct Counts {
    to_lose: AtomicUsize,
    writes: AtomicUsize,
    /// A connection passes nothing more once this has changed.
    silent_drops: AtomicUsize,
    hides_cluster: AtomicBool,
    /// What to replace in requests, and with what.
    rewording: std::sync::Mutex<Option<(&'static str, &'static str)>>,
    delay: std::sync::Mutex<Duration>,
    sent: std::sync::Mutex<String>,
    /// While it is locked, a command with `BLOCK` is not passed on.
    gate: Mutex<()>,
}

impl Relay {
    pub fn start(server: &Server) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (url, (_stop, stopped)) =
            (format!("redis://{}", listener.local_addr().unwrap()), oneshot::channel());
        let relay = Self { url, counts: Arc::default(), _stop };
        let (socket, counts) = (server.path("socket"), relay.counts.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            loop {
                let client = listener.accept().await.unwrap().0;
                if let Ok(server) = UnixStream::connect(&socket).await {
                    tokio::spawn(pass(client, server, counts.clone()));
                }
            }
        });
        std::thread::spawn(move || runtime.block_on(stopped));
        relay
    }

    /// Swallows all that is sent on the connections that are open now, as a NAT that has forgotten
    /// them does. New ones work.
    pub fn drop_silently(&self) {
        self.counts.silent_drops.fetch_add(1, SeqCst);
    }

    /// Makes a cluster's node pass for a lone server, as some hosts' proxies do.
    pub fn hide_cluster(&self) {
        self.counts.hides_cluster.store(true, SeqCst);
    }

    /// Replaces `words` in each request that is text.
    pub fn reword(&self, words: &'static str, replacement: &'static str) {
        *self.counts.rewording.lock().unwrap() = Some((words, replacement));
    }

    /// Holds back each of Weir's commands for so long.
    pub fn delay_by(&self, time: Duration) {
        *self.counts.delay.lock().unwrap() = time;
    }

    /// The words of Weir's commands since the last call to this. No word may start with `*` or `$`.
    pub fn take_commands(&self) -> Vec<Vec<String>> {
        let sent = std::mem::take(&mut *self.counts.sent.lock().unwrap());
        let words = |command: &str| command.lines().skip(2).step_by(2).map(String::from).collect();
        sent.split('*').skip(1).map(words).collect()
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
    let silent_drops = counts.silent_drops.load(SeqCst);
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request = &request[..length?];
                if request.is_empty() {
                    return Ok(());
                }
                if counts.silent_drops.load(SeqCst) != silent_drops {
                    continue;
                }
                if request.windows(4).any(|bytes| bytes == b"\nCL." || bytes == b"\nEVA") {
                    counts.writes.fetch_add(1, SeqCst);
                    is_doomed |= counts.to_lose.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                    *counts.sent.lock().unwrap() += &String::from_utf8_lossy(request);
                    let delay = *counts.delay.lock().unwrap();
                    if !delay.is_zero() {
                        tokio::time::sleep(delay).await;
                    }
                }
                if request.windows(6).any(|bytes| bytes == b"\nBLOCK") {
                    drop(counts.gate.lock().await);
                }
                let rewording = *counts.rewording.lock().unwrap();
                match rewording.zip(str::from_utf8(request).ok()) {
                    Some(((old, new), text)) => server.write_all(text.replace(old, new).as_bytes()).await?,
                    None => server.write_all(request).await?,
                }
            }
            length = server.read(&mut reply) => {
                let reply = &reply[..length?];
                if reply.is_empty() || is_doomed {
                    return Ok(());
                }
                if counts.hides_cluster.load(SeqCst) && let Ok(text) = str::from_utf8(reply) {
                    let text = text.replace("$7\r\ncluster\r\n", "$10\r\nstandalone\r\n");
                    client.write_all(text.as_bytes()).await?;
                    continue;
                }
                client.write_all(reply).await?;
            }
        }
    }
}
