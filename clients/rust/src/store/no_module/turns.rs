//! Processes take turns at a key that they compete for.
//!
//! By compare-and-set alone, a distant process would never win against a near one: the key has
//! changed again before its next try arrives. So a batch that loses although it had just seen the
//! keys claims them, in a list that the script keeps on the server. Later swaps on those keys wait,
//! and join the list. A claim ends with its swap, or else with its lease.
//!
//! Turns only set an order. What keeps the counts exact is the check that every swap makes.

use redis::cluster_routing::Slot;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub const TURNS_KEY: &str = "weir:turns";
/// What a lease allows beyond round trips, for a process that isn't running just then.
const LEASE_MARGIN: Duration = Duration::from_millis(100);
/// Shorter than the list's own life in the script.
const LONGEST_LEASE: Duration = Duration::from_secs(4);
/// A pause lasts as long as several turns of near processes, and all who come later wait for one who
/// sleeps. So a batch with no more turns than this before it asks again at once, while the list moves.
const FEW_TURNS: u32 = 4;
/// How often it does that with no turn ending, before it sleeps between its questions.
const EAGER_QUESTIONS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(1);

/// A script's keys must share a slot, so where there are slots, each has a list of its own.
pub fn key_in(slot: Slot) -> Vec<u8> {
    static TAGS: LazyLock<HashMap<Slot, u32>> = LazyLock::new(|| {
        let mut tags = HashMap::new();
        for tag in 0u32.. {
            tags.entry(Slot::for_key(tag.to_string())).or_insert(tag);
            if tags.len() == 16_384 {
                break;
            }
        }
        tags
    });
    format!("{TURNS_KEY}:{{{}}}", TAGS[&slot]).into_bytes()
}

/// Numbers that tell one client's batches from those of all others.
pub struct Tokens(AtomicU64);

impl Tokens {
    /// The first is from the system, since a forked process would repeat its parent's random numbers.
    pub fn new() -> Self {
        Self(AtomicU64::new(uuid::Uuid::new_v4().as_u128() as u64))
    }
}

/// One batch's standing in the list.
pub struct Turn {
    /// A Lua number holds it exactly.
    pub token: u64,
    pub lease: Duration,
    /// Whether the next swap claims its keys if it loses.
    pub may_claim: bool,
    /// Whether it may be in the list, which only a swap that is made takes it out of.
    pub is_listed: bool,
    /// How many turns were before it at its last question, and how often it has been told so.
    ahead: u32,
    questions: u32,
}

impl Turn {
    pub fn new(tokens: &Tokens, round_trip: Duration) -> Self {
        Self {
            token: tokens.0.fetch_add(1, Relaxed) % (1 << 52),
            lease: lease_for(round_trip),
            may_claim: false,
            is_listed: false,
            ahead: 0,
            questions: 0,
        }
    }

    /// The swap has lost, and shown what the keys hold.
    pub fn note_loss(&mut self, round_trip: Duration) {
        self.is_listed |= self.may_claim;
        self.may_claim = true;
        self.lease = lease_for(round_trip);
    }

    /// Returns when it is time to ask again, with so many turns `ahead`.
    pub async fn wait(&mut self, ahead: u32) {
        self.is_listed = true;
        self.questions = if ahead == self.ahead { self.questions + 1 } else { 1 };
        self.ahead = ahead;
        if ahead > FEW_TURNS || self.questions > EAGER_QUESTIONS {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

fn lease_for(round_trip: Duration) -> Duration {
    (round_trip * 3 + LEASE_MARGIN).min(LONGEST_LEASE)
}
