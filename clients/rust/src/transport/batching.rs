//! Gathers the commands of concurrent calls into one write.
//!
//! redis-rs writes whatever it has each time that its task runs, and tokio's threaded runtime runs
//! that task right after the first caller. A busy connection would then make a system call for
//! every few commands, on the server too.

use futures_util::stream::{FuturesUnordered, StreamExt};
use redis::aio::MultiplexedConnection;
use redis::{Cmd, Pipeline, RedisResult, Value};
use std::io;
use tokio::sync::{mpsc, oneshot};

/// A caller gets its reply with those of its whole batch, so batches are kept short.
const MOST_IN_A_BATCH: usize = 32;

type Request = (Cmd, oneshot::Sender<RedisResult<Value>>);

/// Dropping it ends its task, and with that its use of the connection.
pub struct Batcher(mpsc::UnboundedSender<Request>);

impl Batcher {
    pub fn new(connection: MultiplexedConnection) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        tokio::spawn(gather(connection, requests));
        Self(sender)
    }

    pub async fn send(&self, command: Cmd) -> RedisResult<Value> {
        let (sender, reply) = oneshot::channel();
        // If the task has ended, the sender is dropped here, and so the reply is an error.
        let _ = self.0.send((command, sender));
        reply.await.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::BrokenPipe).into()))
    }
}

async fn gather(connection: MultiplexedConnection, mut requests: mpsc::UnboundedReceiver<Request>) {
    let mut under_way = FuturesUnordered::new();
    loop {
        tokio::select! {
            // Each batch is handed over before the next is made, so commands keep their order.
            biased;
            Some(()) = under_way.next() => {}
            first = requests.recv() => {
                let Some(first) = first else { return };
                // This lets the tasks run that are ready now. It waits for no others.
                if requests.is_empty() {
                    tokio::task::yield_now().await;
                }
                let others = std::iter::from_fn(|| requests.try_recv().ok());
                let batch = [first].into_iter().chain(others).take(MOST_IN_A_BATCH).collect();
                under_way.push(exchange(connection.clone(), batch));
            }
        }
    }
}

async fn exchange(mut connection: MultiplexedConnection, mut batch: Vec<Request>) {
    // A caller that has given up needs no command sent, and can't be told a reply.
    batch.retain(|(_, caller)| !caller.is_closed());
    if batch.is_empty() {
        return;
    }
    let (mut pipeline, mut callers) =
        (Pipeline::with_capacity(batch.len()), Vec::with_capacity(batch.len()));
    for (command, caller) in batch {
        pipeline.add_command(command);
        callers.push(caller);
    }

    match connection.send_packed_commands(&pipeline, 0, callers.len()).await {
        Ok(replies) => {
            callers.into_iter().zip(replies).for_each(|(caller, reply)| _ = caller.send(Ok(reply)))
        }
        Err(error) => callers.into_iter().for_each(|caller| _ = caller.send(Err(error.clone()))),
    }
}
