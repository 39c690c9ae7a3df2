//! A sorted set whose scores are all 0, used as an ordered set of byte strings.

use super::api::{Ctx, OK, Owned, Str, api, is_redis_6, succeeded};
use super::expiry::Expiry;
use super::key::{Key, Kind};
use super::{native, replication};
use crate::error::{Result, invalid};
use smallvec::SmallVec;
use std::ffi::c_int;
use std::ptr::null_mut;

impl Key<'_> {
    pub fn member_count(&self) -> usize {
        // SAFETY: ValueLength accepts a null handle.
        unsafe { api!(RedisModule_ValueLength)(self.handle) }
    }

    pub fn first_member(&self) -> Option<Vec<u8>> {
        // SAFETY: `seek` passes an open handle.
        self.seek(|key| unsafe {
            api!(RedisModule_ZsetFirstInScoreRange)(key, f64::NEG_INFINITY, f64::INFINITY, 0, 0)
        })
    }

    /// The first member that is not below `bound`.
    pub fn member_from(&self, bound: &[u8]) -> Option<Vec<u8>> {
        let (low, high) = (range_end(b'[', bound), Owned::new(b"+"));
        // SAFETY: `seek` passes an open handle, and the server copies the range.
        self.seek(|key| unsafe {
            api!(RedisModule_ZsetFirstInLexRange)(key, low.raw(), high.raw())
        })
    }

    /// The last member that is below `bound`.
    pub fn member_before(&self, bound: &[u8]) -> Option<Vec<u8>> {
        let (low, high) = (Owned::new(b"-"), range_end(b'(', bound));
        // SAFETY: `seek` passes an open handle, and the server copies the range.
        self.seek(|key| unsafe { api!(RedisModule_ZsetLastInLexRange)(key, low.raw(), high.raw()) })
    }

    /// Reads one member and ends the iteration at once: a removal during one can crash the server.
    fn seek(
        &self,
        start: impl FnOnce(*mut redis_module::raw::RedisModuleKey) -> c_int,
    ) -> Option<Vec<u8>> {
        if self.kind != Kind::SortedSet || self.handle.is_null() || start(self.handle) != OK {
            return None;
        }
        // SAFETY: the handle is open and has a range. An empty range gives null.
        let member = unsafe {
            let member = api!(RedisModule_ZsetRangeCurrentElement)(self.handle, null_mut());
            api!(RedisModule_ZsetRangeStop)(self.handle);
            Owned::adopt(member)
        };
        member.map(|member| member.as_str().bytes().to_vec())
    }

    /// Changes a missing or sorted-set key, which must end up with members. It adds before it
    /// removes, since a set that is empty for a moment loses its TTL.
    pub fn edit_members(
        &mut self,
        add: &[Vec<u8>],
        remove: &[Vec<u8>],
        expiry: Expiry,
    ) -> Result<()> {
        let strings = |members: &[Vec<u8>]| -> SmallVec<[Owned; 4]> {
            members.iter().map(|member| Owned::new(member)).collect()
        };
        let (add, remove, score) = (strings(add), strings(remove), Owned::new(b"0"));
        self.begin_write()?;
        let opener = (self.kind == Kind::Missing && is_redis_6()).then(|| Owned::new(b""));
        for member in opener.iter().chain(&add) {
            // SAFETY: the handle is open, and the server copies the member.
            let status =
                unsafe { api!(RedisModule_ZsetAdd)(self.handle, 0.0, member.raw(), null_mut()) };
            succeeded(status, "add a member")?;
        }
        for member in opener.iter().chain(&remove) {
            // SAFETY: the handle is open, and no range is.
            let status =
                unsafe { api!(RedisModule_ZsetRem)(self.handle, member.raw(), null_mut()) };
            succeeded(status, "remove a member")?;
        }
        self.kind = Kind::SortedSet;
        let expiry = self.apply(expiry)?;

        let scored: SmallVec<[Str; 8]> =
            add.iter().flat_map(|member| [score.as_str(), member.as_str()]).collect();
        let removed: SmallVec<[Str; 8]> = remove.iter().map(Owned::as_str).collect();
        replication::with_words(self.ctx, c"ZADD", self.name, &scored)?;
        replication::with_words(self.ctx, c"ZREM", self.name, &removed)?;
        replication::expiry(self.ctx, self.name, expiry)
    }
}

/// Redis 6.2.6 crashes if a module's first member doesn't fit the compact encoding. So there a new
/// set gets an empty member for a moment, which fits unless that encoding is switched off.
pub fn ensure_creatable(ctx: Ctx) -> Result<()> {
    const SETTING: &str = "zset-max-ziplist-entries";
    if is_redis_6() && native::setting(ctx, SETTING).as_deref() == Some("0") {
        return Err(invalid!("on Redis 6.2, this many ids need {SETTING} to be at least 1"));
    }
    Ok(())
}

fn range_end(bracket: u8, bound: &[u8]) -> Owned {
    let mut text = SmallVec::<[u8; 64]>::from_slice(&[bracket]);
    text.extend_from_slice(bound);
    Owned::new(&text)
}
