//! One connection, and the task that opens it, writes to it and notices when it falls silent.
//!
//! The task gathers the commands of concurrent calls into one write. redis-rs writes whatever it
//! has each time that its own task runs, and tokio's threaded runtime runs that task right after
//! the first caller. A busy connection would then make a system call for every few commands.
//!
//! Callers have no timer of their own. So a call that waits behind many others on a connection that
//! keeps answering is slow, but it is no outage.

use super::dial::Dialer;
use super::failure::Failure;
use super::silence::Silence;
use crate::wire::call::{word, words};
use futures_util::stream::{FuturesUnordered, StreamExt};
use redis::aio::MultiplexedConnection;
use redis::{Cmd, ConnectionInfo, Pipeline, Value};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::runtime::{Handle, Id};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

/// A caller gets its reply with those of its whole batch, so batches are kept short.
const MOST_IN_A_BATCH: usize = 32;
/// A command with so many words is a batch already. The server can start on it while the next is made.
const WORDS_WORTH_A_WRITE: usize = 20;

type Caller = oneshot::Sender<Result<Value, Failure>>;

struct Request {
    command: Cmd,
    /// How long the command asks the server to hold back its reply.
    block: Duration,
    caller: Caller,
}

/// Dropping it ends its task, which closes the socket.
pub struct Connection {
    requests: mpsc::UnboundedSender<Request>,
    is_closed: Arc<AtomicBool>,
    /// The runtime that its task runs on.
    pub runtime: Id,
}

impl Connection {
    /// Connects in the background. If that fails, so does each command, with the cause.
    pub fn open(info: ConnectionInfo, dialer: Dialer) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let is_closed = Arc::<AtomicBool>::default();
        let runtime = Handle::current();
        let address = info.addr().to_string();
        let task = Task { address, timeout: dialer.timeout, is_closed: is_closed.clone() };
        runtime.spawn(task.run(info, dialer, requests));
        Self { requests: sender, is_closed, runtime: runtime.id() }
    }

    pub fn is_open(&self) -> bool {
        !self.is_closed.load(Relaxed) && !self.requests.is_closed()
    }

    /// Queues the command at once, so commands go out in the order of the calls to this.
    pub fn send(&self, command: Cmd) -> impl Future<Output = Result<Value, Failure>> + use<> {
        self.send_blocking(command, Duration::ZERO)
    }

    /// For a command that the server may keep for up to `block`. It must have the connection to itself.
    pub fn send_blocking(
        &self,
        command: Cmd,
        block: Duration,
    ) -> impl Future<Output = Result<Value, Failure>> + use<> {
        let (caller, reply) = oneshot::channel();
        if let Err(unsent) = self.requests.send(Request { command, block, caller }) {
            let _ = unsent.0.caller.send(Err(closed()));
        }
        async {
            let lost = |_| Err(Failure::Unanswered("the connection's runtime has ended".into()));
            reply.await.unwrap_or_else(lost)
        }
    }
}

fn closed() -> Failure {
    Failure::NotRun("the connection has closed".into())
}

struct Task {
    address: String,
    timeout: Duration,
    is_closed: Arc<AtomicBool>,
}

impl Task {
    async fn run(
        self,
        info: ConnectionInfo,
        dialer: Dialer,
        mut requests: mpsc::UnboundedReceiver<Request>,
    ) {
        let mut silence = Silence::new(self.timeout);
        let mut helpers = JoinSet::new();
        let connected = tokio::select! {
            biased;
            connected = self.connect(info, dialer, &mut helpers) => connected,
            () = silence.too_long() => Err(Failure::Silent { timeout: self.timeout, was_sent: false }),
        };
        let failure = match connected {
            Ok(connection) => self.serve(connection, &mut requests, silence).await,
            Err(failure) => failure,
        };
        requests.close();
        while let Some(unsent) = requests.recv().await {
            let _ = unsent.caller.send(Err(failure.clone()));
        }
    }

    /// The connection works for as long as `helpers` has the tasks that this puts there.
    async fn connect(
        &self,
        info: ConnectionInfo,
        dialer: Dialer,
        helpers: &mut JoinSet<()>,
    ) -> Result<MultiplexedConnection, Failure> {
        let opened = dialer.open(info.addr()).await;
        let (mut connection, driver) =
            opened.map_err(|error| Failure::of(&error, &self.address, None))?;
        // Were an idle connection to close unnoticed, the next take would fail with no way to tell
        // that it never arrived.
        let is_closed = self.is_closed.clone();
        helpers.spawn(async move {
            driver.await;
            is_closed.store(true, Relaxed);
        });
        let credentials = dialer.log_in(&mut connection, &info).await?;
        let own = connection.clone();
        helpers.spawn(async move { dialer.stay_logged_in(own, &info, credentials).await });
        Ok(connection)
    }

    /// Runs until the connection is dropped or falls silent. It returns what to tell the callers
    /// whose commands it has not sent.
    async fn serve(
        &self,
        connection: MultiplexedConnection,
        requests: &mut mpsc::UnboundedReceiver<Request>,
        mut silence: Silence,
    ) -> Failure {
        let has_given_up = watch::Sender::new(false);
        let mut under_way = FuturesUnordered::new();
        loop {
            tokio::select! {
                // Each batch is handed over before the next is made, so commands keep their order.
                biased;
                Some(()) = under_way.next() => silence.restart(Duration::ZERO),
                () = silence.too_long(), if !under_way.is_empty() => break,
                first = requests.recv() => {
                    let Some(first) = first else { return closed() };
                    // This lets the tasks run that are ready now. It waits for no others.
                    if requests.is_empty() && words(&first.command).len() < WORDS_WORTH_A_WRITE {
                        tokio::task::yield_now().await;
                    }
                    let block = first.block;
                    let others = std::iter::from_fn(|| requests.try_recv().ok());
                    let batch = [first].into_iter().chain(others).take(MOST_IN_A_BATCH);
                    // A caller that has given up needs no command sent.
                    let batch: Vec<_> = batch.filter(|request| !request.caller.is_closed()).collect();
                    if self.is_closed.load(Relaxed) {
                        batch.into_iter().for_each(|unsent| _ = unsent.caller.send(Err(closed())));
                    } else if !batch.is_empty() {
                        if under_way.is_empty() {
                            silence.restart(block);
                        }
                        under_way.push(self.exchange(connection.clone(), batch, has_given_up.subscribe()));
                    }
                }
            }
        }
        self.is_closed.store(true, Relaxed);
        has_given_up.send_replace(true);
        while under_way.next().await.is_some() {}
        Failure::Silent { timeout: self.timeout, was_sent: true }
    }

    async fn exchange(
        &self,
        mut connection: MultiplexedConnection,
        batch: Vec<Request>,
        mut has_given_up: watch::Receiver<bool>,
    ) {
        let mut pipeline = Pipeline::with_capacity(batch.len());
        let mut callers = Vec::with_capacity(batch.len());
        for Request { command, caller, .. } in batch {
            pipeline.add_command(command);
            callers.push(caller);
        }
        let replies = tokio::select! {
            biased;
            replies = connection.send_packed_commands(&pipeline, 0, callers.len()) => {
                replies.map_err(|error| Failure::of(&error, &self.address, Some(b"")))
            }
            _ = has_given_up.changed() => Err(Failure::Silent { timeout: self.timeout, was_sent: true }),
        };
        let replies = match replies {
            Ok(replies) => replies,
            Err(failure) => {
                return callers
                    .into_iter()
                    .for_each(|caller| _ = caller.send(Err(failure.clone())));
            }
        };
        for ((caller, reply), command) in callers.into_iter().zip(replies).zip(pipeline.cmd_iter())
        {
            let _ = caller.send(match reply {
                Value::ServerError(error) => {
                    Err(Failure::of(&error.into(), &self.address, Some(word(command, 0))))
                }
                reply => Ok(reply),
            });
        }
    }
}
