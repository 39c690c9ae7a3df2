//! What this process last saw in each key. A right guess saves a round trip.

use super::content::{Content, Form};
use lru::LruCache;
use weir_core::Time;

const MOST_BYTES: usize = 32 << 20;
/// About what a copy takes beside its name and its value, and what each of its members takes.
const BYTES_OF_AN_ENTRY: usize = 200;
const BYTES_OF_A_MEMBER: usize = 120;
/// Beyond this, a set's members are forgotten, and fetched again as they are needed.
const MOST_MEMBERS: usize = 50_000;

pub struct Copies {
    by_name: LruCache<Vec<u8>, Content>,
    bytes: usize,
}

fn size(content: &Content) -> usize {
    let value = match &content.form {
        Form::Missing => &[][..],
        Form::String(bytes) | Form::SortedSet(bytes, _) | Form::Other(bytes) => bytes,
    };
    value.len() + content.members.len() * BYTES_OF_A_MEMBER
}

impl Copies {
    pub fn new() -> Self {
        Self { by_name: LruCache::unbounded(), bytes: 0 }
    }

    /// A key that was never seen is most likely new. A set's members are too many to clone, so they
    /// are lent, and come back with [`note`](Self::note).
    pub fn guess(&mut self, name: &[u8], now: Time) -> Content {
        let is_live = |copy: &&mut Content| copy.expires_ms.is_none_or(|at_ms| at_ms >= now.ms());
        let Some(copy) = self.by_name.peek_mut(name).filter(is_live) else {
            return Content::default();
        };
        let members = std::mem::take(&mut copy.members);
        self.bytes -= members.len() * BYTES_OF_A_MEMBER;
        Content { members, ..copy.clone() }
    }

    pub fn note(&mut self, name: &[u8], mut content: Content) {
        if content.members.len() > MOST_MEMBERS {
            content.members.clear();
        }
        self.bytes += size(&content);
        match self.by_name.get_mut(name) {
            Some(copy) => self.bytes -= size(&std::mem::replace(copy, content)),
            None => {
                self.bytes += BYTES_OF_AN_ENTRY + name.len();
                self.by_name.put(name.to_vec(), content);
            }
        }
        while self.bytes > MOST_BYTES
            && let Some((name, old)) = self.by_name.pop_lru()
        {
            self.bytes -= BYTES_OF_AN_ENTRY + name.len() + size(&old);
        }
    }
}
