//! Decides the calls that wait for the same keys, and makes their changes in one write.
//!
//! Were each call to write by itself, most would lose to their own neighbours, and try again.

use super::decide::decide;
use super::swap::Swap;
use super::{NoModule, Queue, Waiter};
use crate::transport::{Effect, millis};
use crate::{Error, Result};
use redis::Value;
use std::sync::Arc;
use tokio::time::Instant;

/// Deciding so many holds up the runtime's thread for a few milliseconds at most.
const MOST_IN_A_BATCH: usize = 256;
/// How often a batch is tried even if its time is up, as it may be in a slow process.
const FEWEST_TRIES: u32 = 16;
/// How often the calls that are safe to repeat go out again after an outage.
const MOST_RESENDS: u32 = 2;
/// A time to live that is off by more than this and the time on the way has been changed by someone.
const TTL_SLACK_MS: u64 = 1_000;

/// The task that serves one queue, until that is empty.
pub struct Worker {
    pub store: Arc<NoModule>,
    /// `None` once the queue is gone, after which another worker may have one of the same name.
    pub queue: Option<Queue>,
}

/// If its runtime ends first, this tells the callers that still wait.
impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(queue) = &self.queue {
            let _waiters = self.store.queues.lock().unwrap().remove(queue);
        }
    }
}

impl Worker {
    pub async fn run(mut self) {
        while let Some(batch) = self.next_batch() {
            if let Some(queue) = &self.queue {
                self.store.serve(queue, batch).await;
            }
            // The callers that were just answered may come again, and join the next batch.
            tokio::task::yield_now().await;
        }
    }

    fn next_batch(&mut self) -> Option<Vec<Waiter>> {
        let queues = &mut *self.store.queues.lock().unwrap();
        let waiting = queues.get_mut(self.queue.as_ref()?)?;
        if waiting.is_empty() {
            queues.remove(&self.queue.take()?);
            return None;
        }
        Some(waiting.drain(..waiting.len().min(MOST_IN_A_BATCH)).collect())
    }
}

impl NoModule {
    async fn serve(&self, queue: &Queue, mut batch: Vec<Waiter>) {
        for resends in 0.. {
            // A caller that has given up needs nothing charged.
            batch.retain(|waiter| !waiter.caller.is_closed());
            if batch.is_empty() {
                return;
            }
            let error = match self.decide_and_write(queue, &batch).await {
                Ok(replies) => {
                    return batch
                        .into_iter()
                        .zip(replies)
                        .for_each(|(one, reply)| one.answer(reply));
                }
                Err(error) => error,
            };
            let is_outage = matches!(error, Error::Unavailable(_));
            let has_time = |waiter: &Waiter| waiter.started.elapsed() < self.timeout;
            // The write may have been made, so only a call that would find its own id goes again.
            let must_fail = |waiter: &mut Waiter| {
                !is_outage
                    || resends == MOST_RESENDS
                    || waiter.call.effect == Effect::Once
                    || !has_time(waiter)
            };
            let mut failed: Vec<_> = batch.extract_if(.., must_fail).collect();
            // Those who have waited out a silent server behind this batch need not do so again.
            if is_outage && let Some(waiting) = self.queues.lock().unwrap().get_mut(queue) {
                let late = waiting.iter().take_while(|waiter| !has_time(waiter)).count();
                failed.extend(waiting.drain(..late));
            }
            failed.into_iter().for_each(|waiter| waiter.answer(Err(error.clone())));
        }
    }

    /// Each call's result. None is given until the server has confirmed what it was decided on.
    async fn decide_and_write(
        &self,
        queue: &Queue,
        batch: &[Waiter],
    ) -> Result<Vec<Result<Value>>> {
        let Queue { keys, replicas, .. } = queue;
        let (clock, started) = (self.clocks.read(&self.transport, &keys[0]).await?, Instant::now());
        let mut now = clock.now();
        let mut before: Vec<_> = {
            let copies = self.copies.lock().unwrap();
            keys.iter().map(|key| copies.guess(key, now)).collect()
        };
        let mut tries = 0;
        let (replies, after) = loop {
            let mut after = before.clone();
            let calls = batch.iter().map(|waiter| &waiter.call);
            let replies =
                calls.map(|call| decide(call, &mut after, &self.policies.limits, now)).collect();
            let slack_ms = TTL_SLACK_MS + 2 * millis(started.elapsed());
            let swap =
                Swap { keys, before: &before, after: &after, now, slack_ms, replicas: *replicas };
            // After the first try the contents are no guess, but what the server has just shown.
            if tries > 0 && !swap.has_writes() {
                break (replies, after);
            }
            // That is no outage: a flood can cause it, and must not switch the limits off.
            if tries >= FEWEST_TRIES && started.elapsed() >= self.timeout {
                let fault = format!("other processes wrote the key first in all of {tries} tries");
                return Err(Error::Overloaded(fault));
            }
            let found = self.convoys.send(&self.transport, &swap).await?;
            (now, tries) = (clock.now(), tries + 1);
            match found {
                Some(found) => before = found.contents(keys.len(), now)?,
                None => break (replies, after),
            }
        };
        let copies = &mut *self.copies.lock().unwrap();
        keys.iter().zip(after).for_each(|(key, content)| copies.note(key, content));
        Ok(replies)
    }
}
