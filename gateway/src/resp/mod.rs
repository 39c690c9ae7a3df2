//! Weir's commands for any Redis client, on whichever store the gateway has.
//!
//! A connection's [`request`]s are interpreted by its [`session`], run in a [`batch`], and each
//! given a [`reply`].

mod batch;
mod reply;
mod request;
mod session;

use crate::Gateway;
use crate::listener::Stream;
use anyhow::Context;
use batch::Batch;
use futures_util::{FutureExt, StreamExt, stream};
use request::End;
use session::{Session, Step};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::io::{AsyncBufRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::lookup_host;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// How long a client may take to log in, or to accept a reply. Meanwhile it has a connection's place.
const PATIENCE: Duration = Duration::from_secs(30);
/// Closing a socket that has unread input resets it, and the client may lose the last replies.
const LINGER_TIME: Duration = Duration::from_secs(1);

/// What the connections to the RESP port share.
pub struct Port {
    gateway: Arc<Gateway>,
    password_hash: Option<String>,
}

impl Port {
    /// Whoever reaches the port can lift any limit, so without a password `address` must be loopback.
    pub async fn new(
        gateway: Arc<Gateway>,
        address: &str,
        password: Option<&str>,
    ) -> anyhow::Result<Arc<Self>> {
        let password_hash = password.filter(|it| !it.is_empty()).map(weir_client::hashed);
        let found = lookup_host(address.trim()).await;
        let mut found =
            found.with_context(|| format!("can't listen on {address:?} as HOST:PORT"))?;
        anyhow::ensure!(
            password_hash.is_some() || found.all(|it| it.ip().to_canonical().is_loopback()),
            "--resp {address} is open to other hosts, so it needs a password in WEIR_RESP_PASSWORD"
        );
        Ok(Arc::new(Self { gateway, password_hash }))
    }

    /// Serves one connection until the client leaves, or until it pauses during a drain.
    pub async fn talk(
        self: Arc<Self>,
        stream: Box<dyn Stream>,
        is_draining: watch::Receiver<bool>,
    ) -> io::Result<()> {
        let (input, mut output) = tokio::io::split(stream);
        let mut input = BufReader::new(input);
        self.answer_all(&mut input, &mut output, is_draining).await?;
        let linger = async {
            output.shutdown().await?;
            tokio::io::copy_buf(&mut input, &mut tokio::io::sink()).await
        };
        let _ = timeout(LINGER_TIME, linger).await;
        Ok(())
    }

    async fn answer_all(
        &self,
        input: &mut (impl AsyncBufRead + Send + Unpin),
        output: &mut (impl AsyncWrite + Unpin),
        mut is_draining: watch::Receiver<bool>,
    ) -> io::Result<()> {
        let mut session = Session::new(self.password_hash.as_deref());
        let is_logged_in = &AtomicBool::new(session.is_logged_in);
        // The stream keeps a command that has half arrived, while other things are waited for.
        let requests = stream::unfold(input, |input| async move {
            Some((request::read(input, is_logged_in.load(Relaxed)).await, input))
        });
        let mut requests = pin!(requests.boxed().peekable());
        let (mut batch, store) = (Batch::default(), &self.gateway.store);
        let mut login_time = pin!(sleep(PATIENCE));
        loop {
            let request = if batch.is_empty() {
                tokio::select! {
                    biased;
                    () = &mut login_time, if !session.is_logged_in => return Ok(()),
                    request = requests.next() => request,
                    _ = is_draining.wait_for(|is_draining| *is_draining) => return Ok(()),
                }
            } else if let Some(request) = requests.next().now_or_never() {
                request
            } else {
                send(output, batch.run(store).await).await?;
                continue;
            };
            let (step, bytes, is_last) = match request.unwrap_or(Err(End::Closed)) {
                Ok(words) => {
                    let step = session.interpret(&words);
                    is_logged_in.store(session.is_logged_in, Relaxed);
                    let is_last = matches!(step, Step::Quit);
                    (step, words.iter().map(Vec::len).sum(), is_last)
                }
                Err(End::Fault(fault)) => {
                    self.gateway.metrics.bad_requests.inc();
                    (Step::Answer(Err(format!("ERR Protocol error: {fault}"))), 0, true)
                }
                Err(End::Closed) => return send(output, batch.run(store).await).await,
            };
            if !batch.has_room_for(&step) {
                send(output, batch.run(store).await).await?;
            }
            let (may_block, must_run_alone) = (step.may_block(), step.must_run_alone());
            batch.add(step, session.protocol, bytes);
            if is_last {
                return send(output, batch.run(store).await).await;
            }
            if must_run_alone {
                tokio::select! {
                    biased;
                    replies = batch.run(store) => send(output, replies).await?,
                    // A client that hangs up leaves the line.
                    true = requests.as_mut().peek().map(|next| matches!(next, Some(Err(End::Closed)))),
                        if may_block => return Ok(()),
                }
            }
        }
    }
}

async fn send(output: &mut (impl AsyncWrite + Unpin), replies: Vec<u8>) -> io::Result<()> {
    let sent = async {
        output.write_all(&replies).await?;
        output.flush().await
    };
    timeout(PATIENCE, sent).await?
}
