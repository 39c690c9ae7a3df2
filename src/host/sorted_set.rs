//! A sorted set whose scores are all 0, used as an ordered set of byte strings.

use super::*;
use smallvec::SmallVec;
use std::ops::Range;
use weir_core::{Edits, Expiry, Members, ensure};

impl Members for Key<'_> {
    fn visit(&self, range: Range<&[u8]>, visit: &mut dyn FnMut(&[u8]) -> bool) {
        // The server would parse and compare an upper end at more cost than this does.
        let (low, high) = (range_end(b'[', range.start), Owned::new(b"+"));
        // SAFETY: `walk` passes an open handle, and the server copies the range.
        let start =
            |key| unsafe { api!(RedisModule_ZsetFirstInLexRange)(key, low.raw(), high.raw()) };
        self.walk(start, &mut |member| member < range.end && visit(member));
    }

    fn last_in(&self, range: Range<&[u8]>) -> Option<Vec<u8>> {
        let (low, high) = (Owned::new(b"-"), range_end(b'(', range.end));
        // SAFETY: `walk` passes an open handle, and the server copies the range.
        let start =
            |key| unsafe { api!(RedisModule_ZsetLastInLexRange)(key, low.raw(), high.raw()) };
        self.first_of(start).filter(|member| &member[..] >= range.start)
    }
}

impl Key<'_> {
    pub fn first_member(&self) -> Option<Vec<u8>> {
        let (low, high) = (f64::NEG_INFINITY, f64::INFINITY);
        // SAFETY: `walk` passes an open handle.
        self.first_of(|key| unsafe {
            api!(RedisModule_ZsetFirstInScoreRange)(key, low, high, 0, 0)
        })
    }

    fn first_of(&self, start: impl FnOnce(Handle) -> c_int) -> Option<Vec<u8>> {
        let mut first = None;
        self.walk(start, &mut |member| first.replace(member.to_vec()).is_some());
        first
    }

    /// The iteration has ended when this returns: a removal during one can crash the server.
    fn walk(&self, start: impl FnOnce(Handle) -> c_int, visit: &mut dyn FnMut(&[u8]) -> bool) {
        if !self.is_open_as(Kind::SortedSet) || start(self.handle) != OK {
            return;
        }
        let current = api!(RedisModule_ZsetRangeCurrentElement);
        // SAFETY: the handle is open. An empty or ended range gives null, and has no next member.
        unsafe {
            while let Some(member) = Owned::adopt(current(self.handle, null_mut()))
                && visit(member.as_str().bytes())
                && api!(RedisModule_ZsetRangeNext)(self.handle) != 0
            {}
            api!(RedisModule_ZsetRangeStop)(self.handle);
        }
    }

    /// Changes a missing or sorted-set key, which must end up with members. It adds before it
    /// removes, since a set that is empty for a moment loses its TTL.
    pub fn edit_members(&mut self, edits: &Edits, expiry: Expiry) -> Result<()> {
        let add: SmallVec<[Owned; 4]> = edits.add.iter().map(|it| Owned::new(it)).collect();
        let remove: SmallVec<[Owned; 4]> = edits.remove.iter().map(|it| Owned::new(it)).collect();
        let (zadd, zrem) = (api!(RedisModule_ZsetAdd), api!(RedisModule_ZsetRem));
        self.begin_write()?;
        let opener = (self.kind == Kind::Missing && is_redis_6()).then(|| Owned::new(b""));
        for member in opener.iter().chain(&add) {
            // SAFETY: the handle is open, and the server copies the member.
            succeeded(unsafe { zadd(self.handle, 0.0, member.raw(), null_mut()) }, "add a member")?;
        }
        for member in opener.iter().chain(&remove) {
            // SAFETY: the handle is open, and no range is.
            succeeded(unsafe { zrem(self.handle, member.raw(), null_mut()) }, "remove a member")?;
        }
        self.kind = Kind::SortedSet;
        let (expiry, score) = (self.apply(expiry)?, Owned::new(b"0"));

        let scored: SmallVec<[Str; 8]> =
            add.iter().flat_map(|member| [score.as_str(), member.as_str()]).collect();
        let removed: SmallVec<[Str; 8]> = remove.iter().map(Owned::as_str).collect();
        replication::with_words(self.ctx, c"ZADD", self.name, &scored)?;
        replication::with_words(self.ctx, c"ZREM", self.name, &removed)?;
        replication::expiry(self.ctx, self.name, expiry)
    }
}

impl Scope<'_> {
    /// To be called before the first write, if a key is to become a sorted set.
    ///
    /// Redis 6.2.6 crashes if a module's first member doesn't fit the compact encoding. So there a
    /// new set gets an empty member for a moment, which fits unless that encoding is switched off.
    pub fn clear_to_create_sorted_set(&self) -> Result<()> {
        const SETTING: &str = "zset-max-ziplist-entries";
        let is_off = is_redis_6() && native::setting(self.ctx, SETTING).as_deref() == Some("0");
        ensure!(!is_off, "on Redis 6.2, this many ids need {SETTING} to be at least 1");
        Ok(())
    }
}

fn range_end(bracket: u8, bound: &[u8]) -> Owned {
    let mut text = SmallVec::<[u8; 64]>::from_slice(&[bracket]);
    text.extend_from_slice(bound);
    Owned::new(&text)
}
