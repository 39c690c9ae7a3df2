//! Serves one batch, and tells its callers what became of them.

use super::NoModule;
use super::batch::Served;
use super::lines::{Batch, Lines, Waiter};
use crate::Error;
use crate::wire::call::Effect;
use std::sync::{Arc, Mutex};
use tokio::time::Instant;

/// How often the calls that are safe to repeat go out again after an outage.
const MOST_RESENDS: u32 = 2;

/// It runs as a task of its own, so that a caller who is cancelled takes no other call along.
pub struct Worker {
    pub store: Arc<NoModule>,
    pub lines: Arc<Mutex<Lines>>,
    pub batch: Batch,
}

impl Worker {
    /// Returns the batches that must be served next: its own lines one by one, if they could not be
    /// written together.
    pub async fn run(mut self) -> Vec<Batch> {
        let is_contended = self.serve().await;
        if self.batch.is_mixed() && !self.batch.waiters.is_empty() {
            return self.batch.into_lines();
        }
        // An ACL has denied the key of one of these calls.
        for waiter in std::mem::take(&mut self.batch.waiters) {
            self.batch.waiters.push(waiter);
            Box::pin(self.serve()).await;
        }
        // The callers that were just answered may come again, and join the next batch.
        tokio::task::yield_now().await;
        self.lines.lock().unwrap().finish(&self.batch.lines, is_contended);
        Vec::new()
    }

    /// Answers the batch's calls, and leaves in it those that must be served apart. Returns whether
    /// it had to take its turn among other processes.
    async fn serve(&mut self) -> bool {
        let (mut resends, mut is_contended) = (0, false);
        loop {
            let is_mixed = self.batch.is_mixed();
            let waiters = &mut self.batch.waiters;
            // A caller that has given up needs nothing charged.
            waiters.retain(|waiter| !waiter.caller.is_closed());
            if waiters.is_empty() {
                return is_contended;
            }
            let began = Instant::now();
            match self.store.decide_and_write(waiters, is_mixed).await {
                Ok(Some(Served { replies, took_a_turn })) => {
                    let answered = waiters.drain(..replies.len());
                    answered.zip(replies).for_each(|(waiter, reply)| waiter.answer(reply));
                    is_contended = took_a_turn;
                }
                Ok(None) => return true,
                Err(Error::Denied(_)) if is_mixed => return false,
                Err(error) if error.denies_a_key() && waiters.len() > 1 => return false,
                Err(error) => {
                    self.fail(&error, resends < MOST_RESENDS);
                    self.fail_those_behind(&error, began);
                    resends += 1;
                }
            }
        }
    }

    /// Gives `error` to the calls that can't go out again.
    fn fail(&mut self, error: &Error, may_resend: bool) {
        let is_outage = matches!(error, Error::Unavailable(_));
        let is_late = |waiter: &Waiter| waiter.started.elapsed() >= self.store.timeout;
        // The write may have been made, so only a call that would find its own id goes again.
        let must_fail = |waiter: &mut Waiter| {
            !is_outage || !may_resend || waiter.call.effect == Effect::Once || is_late(waiter)
        };
        let failed = self.batch.waiters.extract_if(.., must_fail);
        failed.for_each(|waiter| waiter.answer(Err(error.clone())));
    }

    /// A server that was silent for a whole timeout has been so for the calls in line too, as it
    /// would have been for all the calls on a connection to the module. After a briefer outage, only
    /// those fail whose own time is up.
    fn fail_those_behind(&self, error: &Error, try_began: Instant) {
        if !matches!(error, Error::Unavailable(_)) {
            return;
        }
        let is_late =
            |waiter: &Waiter| waiter.started.min(try_began).elapsed() >= self.store.timeout;
        let mut lines = self.lines.lock().unwrap();
        for waiter in self.batch.lines.iter().flat_map(|id| lines.take_late(*id, is_late)) {
            waiter.answer(Err(error.clone().without_a_run()));
        }
    }
}
