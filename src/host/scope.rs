//! What any callback can do with the server: a command, a timer or the periodic tick.

use super::*;
use weir_core::Time;

pub struct Scope<'a> {
    pub(super) ctx: Ctx<'a>,
    /// The keyspace event of a write.
    pub(super) event: &'static CStr,
    /// Whether the server has just checked its memory for this callback, as it does for a command.
    pub(super) is_command: bool,
    /// The callback's one reading of the clock.
    pub now: Time,
}

impl<'a> Scope<'a> {
    /// For a callback that no command caused.
    pub(super) fn in_background(ctx: Ctx<'a>) -> Self {
        Self { ctx, event: c"cl.cleanup", is_command: false, now: now() }
    }

    fn has_flag(&self, flag: u32) -> bool {
        self.ctx.flags() & flag != 0
    }

    pub fn is_replica(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_SLAVE)
    }

    /// Whether this is a replica that has all of its primary's data, and is following it.
    pub fn is_following(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_REPLICA_IS_ONLINE)
    }

    pub fn is_in_cluster(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_CLUSTER)
    }

    /// Whether the server has a `maxmemory`, and a policy that evicts keys to keep to it.
    pub fn evicts(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_EVICT)
    }

    pub fn is_loading(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING)
    }

    /// Whether a write may be made that no running command asked for. The server holds commands
    /// back during CLIENT PAUSE and FAILOVER, but crashes if a timer or a callback replicates then.
    pub fn may_write(&self) -> bool {
        // SAFETY: it takes no arguments.
        let is_paused = unsafe { api!(RedisModule_AvoidReplicaTraffic)() } != 0;
        !is_paused && !self.is_replica() && !self.is_loading()
    }

    /// Whether a command on `keys` would run here, and not be redirected. They must share a slot.
    pub fn serves(&self, keys: &[&[u8]]) -> bool {
        let is_served = || match has_categories_and_dry_runs() {
            true => native::objection(self.ctx, Check::Slot, "EXISTS", keys).is_none(),
            false => native::run(self.ctx, "EXISTS", keys).is_some(),
        };
        !self.is_in_cluster() || is_served()
    }

    pub fn database(&self) -> i32 {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetSelectedDb)(self.ctx.raw()) }
    }

    /// Opens a key that no command declared, for as long as `work` runs. It takes `&mut` so that no
    /// other key is open meanwhile. `None` if there is no such database.
    pub fn with_key<T>(
        &mut self,
        database: i32,
        name: &[u8],
        purpose: Use,
        work: impl for<'k> FnOnce(&Scope<'k>, &mut [Key<'k>; 1]) -> T,
    ) -> Option<T> {
        let (has_database, name) = (self.has_database(database), Owned::new(name));
        has_database.then(|| work(self, &mut [Key::open(self.ctx, name.as_str(), purpose)]))
    }

    /// The bytes that a key takes, or 0 if it is missing or not served here.
    pub fn memory_usage(&mut self, database: i32, name: &[u8]) -> usize {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_SelectDb)(self.ctx.raw(), database) };
        let bytes = native::run(self.ctx, "MEMORY", &[b"USAGE", name, b"SAMPLES", b"0"]);
        bytes.and_then(|bytes| bytes.integer().try_into().ok()).unwrap_or(0)
    }

    /// Closes the keys, then tells subscribers about those that were written. Another module may
    /// react by writing to them, so none may still be open.
    #[inline(always)]
    pub fn announce(&self, keys: &mut [Key]) {
        keys.iter_mut().for_each(Key::close);
        for key in keys.iter().filter(|key| key.written) {
            let class = match key.kind {
                Kind::SortedSet => raw::REDISMODULE_NOTIFY_ZSET,
                Kind::Hash => raw::REDISMODULE_NOTIFY_HASH,
                _ => raw::REDISMODULE_NOTIFY_STRING,
            };
            let (ctx, event) = (self.ctx.raw(), self.event.as_ptr());
            // SAFETY: the context and the key's name are live.
            unsafe { api!(RedisModule_NotifyKeyspaceEvent)(ctx, class, event, key.name.raw()) };
        }
    }
}
