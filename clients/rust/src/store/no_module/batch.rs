//! Decides a batch of calls on this process's copies of their keys, and has a script write the changes
//! if the server's keys still match. Otherwise it updates the copies, and decides again.

use super::NoModule;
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

pub struct Served {
    /// One for each leading call of the batch that fitted into one write, which mostly is all.
    pub replies: Vec<Result<Reply>>,
    /// Whether other processes competed for its keys.
    pub took_a_turn: bool,
}

impl NoModule {
    /// It returns only when the server has confirmed what the calls were decided on.
    ///
    /// A batch that `is_mixed` has calls that share no key, and none should wait for another's turn.
    /// So where other processes compete for a key, it gives up with `None`, and has written nothing.
    pub(super) async fn decide_and_write(
        &self,
        batch: &[Waiter],
        is_mixed: bool,
    ) -> Result<Option<Served>> {
        let first_key = batch[0].call.key();
        let mut clock = self.clocks.read(&self.transport, first_key).await?;
        let slot = self.has_slots().await?.then(|| Slot::for_key(first_key));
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
            let swap = {
                let swap = Swap {
                    keys: &keys.names,
                    drafts: &keys.drafts,
                    now,
                    is_servers_time: clock.is_servers(),
                    slack_ms: CLOCK_SLACK_MS + 2 * millis(clock.round_trip + started.elapsed()),
                    replicas: batch[0].replicas,
                    is_full: fullness.is_some(),
                    turn: (!is_mixed).then_some(&turn),
                };
                let needs_no_check = are_fresh && !keys.has_sorted_set() && !turn.is_listed;
                if needs_no_check && !swap.has_writes() {
                    keys.note_written(&mut self.copies.lock().unwrap());
                    return Ok(Some(Served { replies, took_a_turn: false }));
                }
                // That is no outage: a flood can cause it, and must not switch the limits off.
                if tries >= FEWEST_TRIES && started.elapsed() >= self.timeout {
                    break;
                }
                swap.pack()
            };
            let mut found = Vec::new();
            are_fresh = false;
            match self.script.run(&swap, slot).await {
                Ok(None) => {
                    keys.note_written(&mut self.copies.lock().unwrap());
                    return Ok(Some(Served { replies, took_a_turn: turn.is_listed }));
                }
                Ok(Some(Miss::Found(differences))) => {
                    found = differences;
                    are_fresh = true;
                    turn.note_loss(sent.elapsed());
                }
                Ok(Some(Miss::Wait(_))) if is_mixed => return Ok(None),
                Ok(Some(Miss::Wait(ahead))) => turn.wait(ahead).await,
                Ok(Some(Miss::Clock)) => {
                    clock = self.clocks.read_afresh(&self.transport, first_key).await?;
                }
                Err(full @ Error::Full(_)) if fullness.is_none() => fullness = Some(full),
                Err(error) => return Err(error),
            }
            keys.start_again(found, clock.now());
            // It has lost on keys that it had just seen.
            if is_mixed && turn.is_listed {
                keys.note_written(&mut self.copies.lock().unwrap());
                return Ok(None);
            }
        }
        let waited = started.elapsed();
        Err(Error::Overloaded(format!("other processes kept writing the key first for {waited:?}")))
    }
}
