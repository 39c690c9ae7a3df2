//! The one task on each runtime that puts its calls in lines, and runs a worker for each batch.
//!
//! With a task for each batch, threads would spend more time on one another's locks than on deciding.
//! A runtime that stands still must hold up no other, so each has a crew of its own.

use super::NoModule;
use super::lines::{Lines, Waiter};
use super::worker::Worker;
use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::sync::{Arc, Mutex, RwLock, Weak};
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

/// How many calls are put in lines before the workers go on.
const MOST_ARRIVALS: usize = 256;

/// How many calls start together. The server then works on their swaps while the next are decided.
const MOST_STARTS: usize = 22;

/// The inbox of each runtime's crew.
#[derive(Default)]
pub struct Crews(RwLock<Vec<(runtime::Id, UnboundedSender<Waiter>)>>);

impl Crews {
    /// Gives a call to the present runtime's crew. If that ends first, the caller's channel closes.
    pub fn hand_over(&self, waiter: Waiter, store: &Arc<NoModule>) {
        let runtime = Handle::current();
        let send_by = |inboxes: &[(runtime::Id, UnboundedSender<Waiter>)], waiter| match inboxes
            .iter()
            .find(|(id, _)| *id == runtime.id())
        {
            Some((_, inbox)) => inbox.send(waiter).err().map(|unsent| unsent.0),
            None => Some(waiter),
        };
        let Some(waiter) = send_by(&self.0.read().unwrap(), waiter) else { return };
        let mut inboxes = self.0.write().unwrap();
        // Another thread may have started the crew meanwhile.
        let Some(waiter) = send_by(&inboxes, waiter) else { return };
        let (inbox, arrivals) = mpsc::unbounded_channel();
        let _ = inbox.send(waiter);
        inboxes.retain(|(_, inbox)| !inbox.is_closed());
        inboxes.push((runtime.id(), inbox));
        runtime.spawn(run(Arc::downgrade(store), arrivals));
    }
}

/// It ends with its store, which it keeps alive only while there is work.
async fn run(store: Weak<NoModule>, mut arrivals: UnboundedReceiver<Waiter>) {
    let lines = Mutex::new(Lines::default());
    let mut workers = FuturesUnordered::new();
    let mut arrived = Vec::new();
    loop {
        let has_unserved = lines.lock().unwrap().has_unserved();
        let mut batches = tokio::select! {
            biased;
            _ = arrivals.recv_many(&mut arrived, MOST_ARRIVALS) => Vec::new(),
            () = std::future::ready(()), if has_unserved => Vec::new(),
            Some(batches) = workers.next() => batches,
        };
        let Some(store) = store.upgrade() else { return };
        arrived.drain(..).for_each(|waiter| lines.lock().unwrap().join(waiter));
        let may_mix = store.transport.is_known_to_have_no_slots();
        let mut starts = 0;
        while starts < MOST_STARTS
            && let Some(batch) = lines.lock().unwrap().next_batch(may_mix)
        {
            starts += batch.waiters.len().max(1);
            batches.push(batch);
        }
        let worker = |batch| Worker { store: store.clone(), lines: &lines, batch }.run();
        workers.extend(batches.into_iter().map(worker));
        // The new workers decide, and then the tasks run that send their swaps.
        while let Some(Some(batches)) = workers.next().now_or_never() {
            workers.extend(batches.into_iter().map(worker));
        }
        drop(store);
        tokio::task::yield_now().await;
    }
}
