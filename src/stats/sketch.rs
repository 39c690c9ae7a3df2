//! The heaviest keys of a stream, in fixed memory, for weights of any size.
//!
//! The heaviest so far are listed, and counted exactly from then on. Every other key falls into a
//! bucket, where its weight votes for it and against whichever key is there. A key whose lead in its
//! bucket passes the lightest listed one takes that one's place. So a count is never too high.
//!
//! Two heavy keys that took turns in one bucket would cancel each other's votes for good. So each key
//! has two buckets, and while it holds neither, it picks one by chance.

use super::Row;
use ahash::RandomState;
use nohash_hasher::IntMap;
use std::sync::Arc;
use weir_core::Reason;

pub const TRACKED: usize = 100;
const BUCKETS: usize = 4_096;
/// Longer key names are counted and shown by this many of their first bytes.
const KEY_BYTES: usize = 256;

#[derive(Clone, Copy, Default)]
struct Bucket {
    hash: u64,
    lead: u64,
}

pub struct Listed {
    pub key: Box<[u8]>,
    pub count: u64,
    /// For a refusal: that of the call which got the key listed.
    pub cause: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub row: Row,
    pub reason: Reason,
    pub rule: Option<Arc<str>>,
}

pub struct Sketch {
    /// Its seed is random, so that nobody can choose key names that hide one another.
    hasher: RandomState,
    /// By the hash of the key.
    listed: IntMap<u64, Listed>,
    buckets: Box<[Bucket]>,
    /// A lead up to this can't get a key listed.
    threshold: u64,
    /// What the next pick of a bucket goes by.
    chance: u64,
}

impl Default for Sketch {
    #[cold]
    fn default() -> Self {
        let buckets = vec![Bucket::default(); BUCKETS].into();
        let (hasher, listed) = (RandomState::new(), IntMap::default());
        Self { hasher, listed, buckets, threshold: 0, chance: 0 }
    }
}

impl Sketch {
    pub fn add(&mut self, key: &[u8], weight: u64, cause: impl FnOnce() -> Option<Cause>) {
        let key = key.get(..KEY_BYTES).unwrap_or(key);
        let hash = self.hasher.hash_one(key);
        if let Some(Listed { count, .. }) = self.listed.get_mut(&hash) {
            *count = count.saturating_add(weight);
        } else if self.vote(hash, weight) > self.threshold {
            self.promote(key, hash, cause());
        }
    }

    /// The bucket that the key holds, or else one of its two.
    fn bucket(&mut self, hash: u64) -> Option<&mut Bucket> {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let [one, other] = [hash as usize % BUCKETS, (hash >> 32) as usize % BUCKETS];
        let holds = |place: usize| self.buckets.get(place).is_some_and(|it| it.hash == hash);
        let is_first = holds(one) || !holds(other) && self.chance >> 63 == 0;
        self.chance = self.chance.wrapping_add(hash).wrapping_mul(MIXER);
        self.buckets.get_mut(if is_first { one } else { other })
    }

    /// Returns the key's lead in its bucket, which is 0 if another key has the bucket.
    fn vote(&mut self, hash: u64, weight: u64) -> u64 {
        let Some(bucket) = self.bucket(hash) else { return 0 };
        if bucket.hash == hash {
            bucket.lead = bucket.lead.saturating_add(weight);
        } else if bucket.lead > weight {
            bucket.lead = bucket.lead.saturating_sub(weight);
            return 0;
        } else {
            *bucket = Bucket { hash, lead: weight };
        }
        bucket.lead
    }

    #[cold]
    fn promote(&mut self, key: &[u8], hash: u64, cause: Option<Cause>) {
        let lead = self.bucket(hash).map_or(0, |bucket| bucket.lead);
        let lightest = self.listed.iter().map(|(hash, own)| (own.count, *hash)).min();
        let displaced = lightest.filter(|_| self.listed.len() >= TRACKED);
        // A quarter more is asked, or keys of one weight would take each other's place all the time.
        self.threshold = displaced.map_or(0, |(count, _)| count.saturating_add(count / 4));
        if lead <= self.threshold {
            return;
        }
        self.bucket(hash).map(std::mem::take);
        self.listed.insert(hash, Listed { key: key.into(), count: lead, cause });
        if let Some((count, hash)) = displaced {
            self.listed.remove(&hash);
            self.vote(hash, count);
        }
    }

    pub fn list(&self) -> impl Iterator<Item = &Listed> {
        self.listed.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_keys_that_take_turns_are_all_listed() {
        for seed in 0..300 {
            let mut sketch =
                Sketch { hasher: RandomState::with_seeds(seed, 1, 2, 3), ..Sketch::default() };
            (0..100u32).for_each(|light| sketch.add(&light.to_be_bytes(), 1, || None));
            (0..50 * 40u32).for_each(|call| sketch.add(&[(call % 50) as u8], 1, || None));
            let heavy = sketch.list().filter(|own| own.key.len() == 1 && own.count >= 25);
            assert_eq!(heavy.count(), 50, "seed {seed}");
        }
    }

    #[test]
    fn heavy_keys_stand_out_by_their_calls_or_by_their_weight() {
        let mut sketch = Sketch::default();
        for call in 0..200_000u32 {
            sketch.add(&call.to_be_bytes(), 1 + u64::from(call % 3), || None);
            if call % 1_000 == 0 {
                sketch.add(b"often", 3, || None);
            }
        }
        sketch.add(b"once", 10u64.pow(15), || None);
        let mut listed: Vec<_> = sketch.list().map(|own| (own.count, &own.key[..])).collect();
        listed.sort();
        assert_eq!(listed.len(), TRACKED);
        assert_eq!(listed[99], (10u64.pow(15), &b"once"[..]));
        assert!(listed[98].1 == b"often" && (500..=600).contains(&listed[98].0));
    }
}
