//! An open key, and its string value. Every write here also replicates itself.

use super::*;
use std::cell::Cell;
use std::ptr::NonNull;
use weir_core::Expiry;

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
#[repr(i32)]
pub enum Use {
    Read = READ,
    /// Unlike a read, this counts as neither a hit nor a miss in the server's statistics.
    Write = READ | WRITE,
    /// To write, without making the key look recently used to eviction.
    Upkeep = READ | WRITE | raw::REDISMODULE_OPEN_KEY_NOTOUCH as c_int,
    /// To write, unless the key shows as missing: it may then have expired and still be there.
    /// Only Redis 7.2 and later, and Valkey, have it.
    WriteIfAlive = READ | WRITE | raw::REDISMODULE_OPEN_KEY_NOEXPIRE as c_int,
}

pub struct Key<'a> {
    pub(super) ctx: Ctx<'a>,
    pub(super) name: Str<'a>,
    /// Null once closed, and for a missing key that was opened to read.
    pub(super) handle: *mut raw::RedisModuleKey,
    pub(super) kind: Kind,
    pub(super) written: bool,
    /// What it was opened for.
    mode: c_int,
    /// A string's bytes and their length, as the server last gave them.
    buffer: Cell<Option<(NonNull<u8>, usize)>>,
}

impl<'a> Key<'a> {
    pub(super) fn open(ctx: Ctx<'a>, name: Str<'a>, purpose: Use) -> Self {
        let mode = purpose as c_int;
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
        Self { ctx, name, handle, kind, written: false, mode, buffer: Cell::new(None) }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub(super) fn is_open_as(&self, kind: Kind) -> bool {
        self.kind == kind && !self.handle.is_null()
    }

    pub fn name(&self) -> &[u8] {
        self.name.bytes()
    }

    /// The members of a sorted set, or the fields of a hash.
    pub fn len(&self) -> usize {
        // SAFETY: ValueLength accepts a null handle.
        unsafe { api!(RedisModule_ValueLength)(self.handle) }
    }

    /// `None` unless the key is a string.
    #[inline(always)]
    pub fn string_value(&self) -> Option<&[u8]> {
        let (start, len) = self.is_open_as(Kind::String).then(|| self.buffer().ok())??;
        // SAFETY: the buffer stays put until the key is written or closed, which takes `&mut`.
        Some(unsafe { std::slice::from_raw_parts(start, len) })
    }

    /// A key that is open to write asks in write mode, which is what unshares the value. So the
    /// bytes that were read can be overwritten without asking again.
    fn buffer(&self) -> Result<(*mut u8, usize)> {
        if let Some((start, len)) = self.buffer.get() {
            return Ok((start.as_ptr(), len));
        }
        let (mut len, mode) = (0, self.mode & (READ | WRITE));
        // SAFETY: both callers hold an open handle.
        let start = unsafe { api!(RedisModule_StringDMA)(self.handle, &mut len, mode) };
        let start = NonNull::new(start.cast()).ok_or_else(|| failure("read a string"))?;
        self.buffer.set(Some((start, len)));
        Ok((start.as_ptr(), len))
    }

    /// The Unix millisecond at which the key expires.
    pub fn expires_ms(&self) -> Option<u64> {
        let is_open = self.kind != Kind::Missing && !self.handle.is_null();
        // SAFETY: the handle is open.
        is_open.then(|| unsafe { expiry::get(self.handle) })?
    }

    /// Gives a missing or string key a value that is not empty.
    ///
    /// It overwrites the old bytes where they lie. That takes a third less work than StringSet,
    /// and keeps the key's TTL and its LFU rank.
    #[inline(always)]
    pub fn write_string(&mut self, value: &[u8], expiry: Expiry) -> Result<()> {
        self.begin_write()?;
        let (mut start, mut len) = self.buffer()?;
        if len != value.len() {
            // SAFETY: the handle is open.
            let status = unsafe { api!(RedisModule_StringTruncate)(self.handle, value.len()) };
            succeeded(status, "size a string")?;
            self.buffer.take();
            (start, len) = self.buffer()?;
        }
        // SAFETY: the buffer has `len` bytes, and `&mut self` means that `value` doesn't borrow it.
        unsafe { std::slice::from_raw_parts_mut(start, len) }.copy_from_slice(value);
        self.kind = Kind::String;
        // A new expiry may move the value.
        self.buffer.take();
        let expiry = self.apply(expiry)?;
        replication::set(self.ctx, self.name, value, expiry)
    }

    /// Removes the key. A large value is freed in the background.
    pub fn delete(&mut self) -> Result<()> {
        self.begin_write()?;
        // SAFETY: the handle is open.
        succeeded(unsafe { api!(RedisModule_UnlinkKey)(self.handle) }, "delete a key")?;
        self.kind = Kind::Missing;
        self.buffer.take();
        replication::unlink(self.ctx, self.name)
    }

    pub(super) fn begin_write(&mut self) -> Result<()> {
        self.written = true;
        let is_open = !self.handle.is_null() && self.mode & WRITE != 0;
        if is_open { Ok(()) } else { Err(failure("write to a key that is not open for it")) }
    }

    /// Sets the expiry on this server, and returns what a replica has to do to match.
    #[inline(always)]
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
    #[inline(always)]
    pub(super) fn close(&mut self) {
        if !self.handle.is_null() {
            module_flags::signal_on_close(self.ctx, self.written);
            // SAFETY: the handle is open, and is forgotten below.
            unsafe { api!(RedisModule_CloseKey)(self.handle) };
            self.handle = std::ptr::null_mut();
        }
    }
}

impl Drop for Key<'_> {
    fn drop(&mut self) {
        self.close();
    }
}
