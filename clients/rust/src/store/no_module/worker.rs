//! Serves one line, batch after batch, and tells its callers what became of them.

use super::NoModule;
use super::lines::{LineId, Lines, Waiter};
use crate::Error;
use crate::wire::call::Effect;
use std::sync::{Arc, Mutex};

/// How often the calls that are safe to repeat go out again after an outage.
const MOST_RESENDS: u32 = 2;

/// It runs in the crew's task, so that a caller who is cancelled takes no other call along.
pub struct Worker<'a> {
    pub store: Arc<NoModule>,
    pub lines: &'a Mutex<Lines>,
    pub line: LineId,
}

impl Worker<'_> {
    pub async fn run(self) {
        loop {
            let batch = self.lines.lock().unwrap().next_batch(self.line);
            if batch.is_empty() {
                return;
            }
            // An ACL may deny one call's key, or that of another swap in the convoy.
            for denied in self.serve(batch, false).await {
                Box::pin(self.serve(vec![denied], true)).await;
            }
            // The callers that were just answered may come again, and join the next batch.
            tokio::task::yield_now().await;
        }
    }

    /// Answers the calls. Unless the batch `goes_alone`, it returns those that were denied instead.
    async fn serve(&self, mut batch: Vec<Waiter>, goes_alone: bool) -> Vec<Waiter> {
        let mut resends = 0;
        loop {
            // A caller that has given up needs nothing charged.
            batch.retain(|waiter| !waiter.caller.is_closed());
            if batch.is_empty() {
                return batch;
            }
            match self.store.decide_and_write(&batch, goes_alone).await {
                Ok(replies) => {
                    batch
                        .drain(..replies.len())
                        .zip(replies)
                        .for_each(|(one, reply)| one.answer(reply));
                }
                Err(error) if error.denies_a_key() && !goes_alone => return batch,
                Err(error) => {
                    self.fail(&mut batch, &error, resends < MOST_RESENDS);
                    resends += 1;
                }
            }
        }
    }

    /// Gives `error` to the calls of `batch` that can't go out again.
    fn fail(&self, batch: &mut Vec<Waiter>, error: &Error, may_resend: bool) {
        let is_outage = matches!(error, Error::Unavailable(_));
        let is_late = |waiter: &Waiter| waiter.started.elapsed() >= self.store.timeout;
        // The write may have been made, so only a call that would find its own id goes again.
        let must_fail = |waiter: &mut Waiter| {
            !is_outage || !may_resend || waiter.call.effect == Effect::Once || is_late(waiter)
        };
        let mut failed: Vec<_> = batch.extract_if(.., must_fail).collect();
        // Those who have waited out a silent server behind this batch need not do so again.
        if is_outage {
            failed.extend(self.lines.lock().unwrap().take_late(self.line, is_late));
        }
        failed.into_iter().for_each(|waiter| waiter.answer(Err(error.clone())));
    }
}
