//! What this process last saw in each key. A copy is only a guess, which every swap checks, and a
//! right guess saves a round trip.

use super::swap::Content;
use lru::LruCache;
use weir_core::Time;

const MOST_BYTES: usize = 32 << 20;
/// About what a copy takes beside its name and its value.
const BYTES_OF_AN_ENTRY: usize = 200;

pub struct Copies {
    by_name: LruCache<Vec<u8>, Content>,
    bytes: usize,
}

fn size(name: &[u8], content: &Content) -> usize {
    BYTES_OF_AN_ENTRY + name.len() + content.value().map_or(0, <[u8]>::len)
}

impl Copies {
    pub fn new() -> Self {
        Self { by_name: LruCache::unbounded(), bytes: 0 }
    }

    /// A key that was never seen is most likely new.
    pub fn guess(&self, name: &[u8], now: Time) -> Content {
        let is_live = |copy: &&Content| copy.expires_ms().is_none_or(|at_ms| at_ms >= now.ms());
        self.by_name.peek(name).filter(is_live).cloned().unwrap_or_default()
    }

    pub fn note(&mut self, name: &[u8], content: Content) {
        self.bytes += size(name, &content);
        match self.by_name.get_mut(name) {
            Some(copy) => self.bytes -= size(name, &std::mem::replace(copy, content)),
            None => _ = self.by_name.put(name.to_vec(), content),
        }
        while self.bytes > MOST_BYTES
            && let Some((name, old)) = self.by_name.pop_lru()
        {
            self.bytes -= size(&name, &old);
        }
    }
}
