//! One running command.

use super::api::{Ctx, Str, api, failure};
use super::key::{Key, Kind};
use super::replication::Writes;
use super::reply::Reply;
use super::{access, memory, sorted_set};
use crate::error::{Error, Result};
use crate::syntax::{self, Param};
use crate::time::Time;
use redis_module::raw;
use std::ffi::{CStr, c_int};

pub struct Call<'a> {
    pub(super) ctx: Ctx<'a>,
    pub(super) name: &'static CStr,
    pub(super) params: &'static [Param],
    pub(super) writes: bool,
    /// The declared keys, and no others: an undeclared key would bypass ACLs and slots.
    pub(super) key_strings: &'a [Str<'a>],
    /// The declared keys' names.
    pub keys: &'a [&'a [u8]],
    /// The arguments that follow the keys.
    pub args: &'a [&'a [u8]],
    /// The command's one reading of the clock.
    pub now: Time,
}

impl Call<'_> {
    /// Opens the declared key at `index`. Open each at most once: a second handle would dangle
    /// after a write through the first.
    #[inline]
    pub fn open(&self, index: usize) -> Result<Key<'_>> {
        let name = self.key_strings.get(index).ok_or_else(|| failure("open an undeclared key"))?;
        Ok(Key::open(self.ctx, *name, self.writes))
    }

    /// To be called before the first write, so that a command writes everything or nothing.
    /// `grows` says that it would create a key or add an id.
    #[inline]
    pub fn clear_to_write(&self, writes: Writes, grows: bool) -> Result<()> {
        writes.ensure_replicable()?;
        if grows && memory::is_exhausted(self.ctx, true) {
            return Err(Error::OutOfMemory);
        }
        Ok(())
    }

    /// To be called before the first write, if a key is to become a sorted set.
    pub fn clear_to_create_sorted_set(&self) -> Result<()> {
        sorted_set::ensure_creatable(self.ctx)
    }

    /// Closes the keys, then tells subscribers about those that were written. Another module may
    /// react by writing to them, so none may still be open.
    #[inline]
    pub fn announce(&self, keys: &mut [Key]) {
        keys.iter_mut().for_each(Key::close);
        for key in keys.iter().filter(|key| key.written) {
            let class: c_int = match key.kind {
                Kind::SortedSet => raw::REDISMODULE_NOTIFY_ZSET,
                _ => raw::REDISMODULE_NOTIFY_STRING,
            };
            // SAFETY: the context and the key's name are live.
            unsafe {
                api!(RedisModule_NotifyKeyspaceEvent)(
                    self.ctx.raw(),
                    class,
                    self.name.as_ptr(),
                    key.name.raw(),
                );
            }
        }
    }

    pub fn reply(&self) -> Reply<'_> {
        Reply::new(self.ctx)
    }

    pub fn usage(&self) -> String {
        syntax::usage(&self.name.to_string_lossy(), self.params)
    }

    /// Refuses a user who may not run `command`, one of the module's administrative commands.
    pub fn require_right_to(&self, command: &str, args: &[&[u8]]) -> Result<()> {
        access::require_right_to(self.ctx, command, args)
    }
}
