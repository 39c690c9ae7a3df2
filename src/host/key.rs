//! An open key, and its string value. Every write here also replicates itself.

use super::api::{Ctx, Str, api, failure, succeeded};
use super::{expiry, options, replication};
use crate::error::{Error, Result};
use crate::time::Expiry;
use redis_module::raw;
use std::ffi::c_int;

const READ: c_int = raw::REDISMODULE_READ as c_int;
const WRITE: c_int = raw::REDISMODULE_WRITE as c_int;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Missing,
    String,
    SortedSet,
    Hash,
    Other,
}

/// What a key is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    /// Unlike a read, this counts as neither a hit nor a miss in the server's statistics.
    Write,
    /// To write, without making the key look recently used to eviction.
    Upkeep,
}

pub struct Key<'a> {
    pub(super) ctx: Ctx<'a>,
    pub(super) name: Str<'a>,
    /// Null once closed, and for a missing key that was opened to read.
    pub(super) handle: *mut raw::RedisModuleKey,
    pub(super) kind: Kind,
    pub(super) written: bool,
}

impl<'a> Key<'a> {
    #[inline]
    pub(super) fn open(ctx: Ctx<'a>, name: Str<'a>, purpose: Use) -> Self {
        let mode = match purpose {
            Use::Read => READ,
            Use::Write => READ | WRITE,
            Use::Upkeep => READ | WRITE | raw::REDISMODULE_OPEN_KEY_NOTOUCH as c_int,
        };
        // SAFETY: the context and the name are live. KeyType accepts a null handle.
        let (handle, kind) = unsafe {
            let handle = api!(RedisModule_OpenKey)(ctx.raw(), name.raw(), mode);
            (handle, api!(RedisModule_KeyType)(handle))
        };
        let kind = match kind as isize {
            raw::REDISMODULE_KEYTYPE_EMPTY => Kind::Missing,
            raw::REDISMODULE_KEYTYPE_STRING => Kind::String,
            raw::REDISMODULE_KEYTYPE_ZSET => Kind::SortedSet,
            raw::REDISMODULE_KEYTYPE_HASH => Kind::Hash,
            _ => Kind::Other,
        };
        Self { ctx, name, handle, kind, written: false }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn name(&self) -> &[u8] {
        self.name.bytes()
    }

    /// The members of a sorted set, or the fields of a hash.
    pub fn len(&self) -> usize {
        // SAFETY: ValueLength accepts a null handle.
        unsafe { api!(RedisModule_ValueLength)(self.handle) }
    }

    /// The value of a string key, or `None` if the key is missing.
    #[inline]
    pub fn string(&self) -> Result<Option<&[u8]>> {
        match self.kind {
            Kind::Missing => Ok(None),
            Kind::String if !self.handle.is_null() => {
                let (start, len) = self.buffer(READ)?;
                // SAFETY: the buffer stays put until the key is written or closed, which takes `&mut`.
                Ok(Some(unsafe { std::slice::from_raw_parts(start, len) }))
            }
            _ => Err(Error::WrongType),
        }
    }

    #[inline]
    fn buffer(&self, mode: c_int) -> Result<(*mut u8, usize)> {
        let mut len = 0;
        // SAFETY: both callers hold an open handle.
        let start = unsafe { api!(RedisModule_StringDMA)(self.handle, &mut len, mode) };
        if start.is_null() { Err(failure("read a string")) } else { Ok((start.cast(), len)) }
    }

    /// The Unix millisecond at which the key expires.
    #[inline]
    pub fn expires_ms(&self) -> Option<u64> {
        if self.kind == Kind::Missing || self.handle.is_null() {
            return None;
        }
        // SAFETY: the handle is open.
        unsafe { expiry::get(self.handle) }
    }

    /// Gives a missing or string key a value that is not empty.
    ///
    /// It overwrites the old bytes where they lie. That takes a third less work than StringSet,
    /// and keeps the key's TTL and its LFU rank.
    #[inline]
    pub fn write_string(&mut self, value: &[u8], expiry: Expiry) -> Result<()> {
        self.begin_write()?;
        // Asking for write mode is what unshares the value.
        let (mut start, mut len) = self.buffer(WRITE)?;
        if len != value.len() {
            // SAFETY: the handle is open.
            let status = unsafe { api!(RedisModule_StringTruncate)(self.handle, value.len()) };
            succeeded(status, "size a string")?;
            (start, len) = self.buffer(WRITE)?;
        }
        // SAFETY: the buffer has `len` bytes, and `&mut self` means that `value` doesn't borrow it.
        unsafe { std::slice::from_raw_parts_mut(start, len) }.copy_from_slice(value);
        self.kind = Kind::String;
        let expiry = self.apply(expiry)?;
        replication::set(self.ctx, self.name, value, expiry)
    }

    /// Removes the key. A large value is freed in the background.
    pub fn delete(&mut self) -> Result<()> {
        self.begin_write()?;
        // SAFETY: the handle is open.
        succeeded(unsafe { api!(RedisModule_UnlinkKey)(self.handle) }, "delete a key")?;
        self.kind = Kind::Missing;
        replication::unlink(self.ctx, self.name)
    }

    #[inline]
    pub(super) fn begin_write(&mut self) -> Result<()> {
        self.written = true;
        if self.handle.is_null() { Err(failure("write to a closed key")) } else { Ok(()) }
    }

    /// Sets the expiry on this server, and returns what a replica has to do to match.
    #[inline]
    pub(super) fn apply(&mut self, expiry: Expiry) -> Result<Expiry> {
        let wanted_ms = match expiry {
            Expiry::Keep => return Ok(expiry),
            Expiry::AtMs(at_ms) => Some(at_ms),
            Expiry::Never => None,
        };
        if self.expires_ms() == wanted_ms {
            return Ok(Expiry::Keep);
        }
        // SAFETY: every caller has passed `begin_write`, so the handle is open.
        unsafe { expiry::set(self.handle, wanted_ms) }.map(|()| expiry)
    }

    /// Tells WATCH and client caches if the key was written, and only then.
    #[inline]
    pub(super) fn close(&mut self) {
        if !self.handle.is_null() {
            options::signal_on_close(self.ctx, self.written);
            // SAFETY: the handle is open, and is forgotten below.
            unsafe { api!(RedisModule_CloseKey)(self.handle) };
            self.handle = std::ptr::null_mut();
        }
    }
}

impl Drop for Key<'_> {
    #[inline]
    fn drop(&mut self) {
        self.close();
    }
}
