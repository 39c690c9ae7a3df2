//! The one task on each runtime that puts its calls in lines, and starts a worker for each batch.
//!
//! Were each caller to put itself in line, threads would spend their time on one another's locks.
//! A runtime that stands still must hold up no other, so each has a crew of its own.

use super::NoModule;
use super::lines::{Lines, Waiter};
use super::worker::Worker;
use std::sync::{Arc, Mutex, RwLock, Weak};
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

/// How many calls are put in lines before workers are started for them.
const MOST_ARRIVALS: usize = 256;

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
    let lines = Arc::new(Mutex::new(Lines::default()));
    let mut workers = JoinSet::new();
    let mut arrived = Vec::new();
    loop {
        let mut batches = tokio::select! {
            biased;
            _ = arrivals.recv_many(&mut arrived, MOST_ARRIVALS) => Vec::new(),
            Some(ended) = workers.join_next() => match ended {
                Ok(batches) => batches,
                // Its lines would never be served again. The next call starts a new crew.
                Err(_) => return,
            },
        };
        let Some(store) = store.upgrade() else { return };
        let may_mix = store.transport.is_known_to_have_no_slots();
        {
            let mut lines = lines.lock().unwrap();
            arrived.drain(..).for_each(|waiter| lines.join(waiter));
            batches.extend(std::iter::from_fn(|| lines.next_batch(may_mix)));
        }
        for batch in batches {
            workers.spawn(Worker { store: store.clone(), lines: lines.clone(), batch }.run());
        }
        drop(store);
        // More calls arrive meanwhile, and can share the next batch.
        tokio::task::yield_now().await;
    }
}
