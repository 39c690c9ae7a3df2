//! Decides a batch of calls on this process's copies of their keys, and has a script write the changes
//! if the server's keys still match. Otherwise it updates the copies, and decides again.

use super::NoModule;
use super::convoy::Route;
use super::decide::Drafts;
use super::lines::Waiter;
use super::swap::{Miss, Swap};
use super::turns::Turn;
use crate::wire::call::millis;
use crate::{Error, Result};
use redis::cluster_routing::Slot;
use tokio::time::Instant;
use weir_core::Reply;

/// How often a batch is tried even if its time is up, as it may be in a slow process.
const FEWEST_TRIES: u32 = 16;
/// A server's clock that is off by more than this and the time on the way has stepped.
const CLOCK_SLACK_MS: u64 = 200;

impl NoModule {
    /// A result for each leading call of `batch` that fitted into one write, which mostly is all. It
    /// returns only when the server has confirmed what they were decided on.
    pub(super) async fn decide_and_write(
        &self,
        batch: &[Waiter],
        goes_alone: bool,
    ) -> Result<Vec<Result<Reply>>> {
        let first_key = batch[0].call.key();
        let mut clock = self.clocks.read(&self.transport, first_key).await?;
        let route = match self.has_slots().await? {
            true => Route::InSlot(Slot::for_key(first_key)),
            false if goes_alone => Route::Alone,
            false => Route::Anywhere,
        };
        let mut keys = Drafts::of(batch, &mut self.copies.lock().unwrap(), clock.now());
        let started = Instant::now();
        let mut turn = Turn::new(&self.tokens, clock.round_trip);
        // Set once the server has said that it is full, and whether it has just shown the keys.
        let (mut fullness, mut are_fresh) = (None, false);
        for tries in 0.. {
            let now = clock.now();
            let replies = keys.decide(batch, &self.policies.limits, now, fullness.as_ref());
            if keys.has_sorted_set() {
                self.ensure_sorted_sets_are_allowed().await?;
            }
            let sent = Instant::now();
            let result = {
                let swap = Swap {
                    keys: &keys.names,
                    drafts: &keys.drafts,
                    now,
                    is_servers_time: clock.is_servers(),
                    slack_ms: CLOCK_SLACK_MS + 2 * millis(clock.round_trip + started.elapsed()),
                    replicas: batch[0].replicas,
                    is_full: fullness.is_some(),
                    turn: &turn,
                };
                let needs_no_check = are_fresh && !keys.has_sorted_set() && !turn.is_listed;
                if needs_no_check && !swap.has_writes() {
                    keys.note_written(&mut self.copies.lock().unwrap());
                    return Ok(replies);
                }
                // That is no outage: a flood can cause it, and must not switch the limits off.
                if tries >= FEWEST_TRIES && started.elapsed() >= self.timeout {
                    break;
                }
                self.convoys.send(&self.transport, &swap, route)
            };
            let mut found = Vec::new();
            are_fresh = false;
            match result.await {
                Ok(None) => {
                    keys.note_written(&mut self.copies.lock().unwrap());
                    return Ok(replies);
                }
                Ok(Some(Miss::Found(differences))) => {
                    found = differences;
                    are_fresh = true;
                    turn.note_loss(sent.elapsed());
                }
                Ok(Some(Miss::Wait(ahead))) => turn.wait(ahead).await,
                Ok(Some(Miss::Clock)) => {
                    clock = self.clocks.read_afresh(&self.transport, first_key).await?;
                }
                Err(full @ Error::Full(_)) if fullness.is_none() => fullness = Some(full),
                Err(error) => return Err(error),
            }
            keys.start_again(found, clock.now());
        }
        let waited = started.elapsed();
        Err(Error::Overloaded(format!("other processes kept writing the key first for {waited:?}")))
    }
}
