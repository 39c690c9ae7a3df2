//! The native commands that replicas and the AOF get in place of Weir's.
//!
//! A backlog can exist with no replica connected, and only Replicate counts toward RDB save
//! points, so no write ever skips this.

use super::{Ctx, Error, Kept, Owned, Result, Str, api, succeeded, warn};
use std::ffi::CStr;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use weir_core::Expiry;

/// Those that a command is about to replicate as, with one bit for each of [`NAMES`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NativeCommands(u8);

const NAMES: [&str; 8] = ["SET", "UNLINK", "ZADD", "ZREM", "PEXPIREAT", "PERSIST", "HSET", "HDEL"];

/// The bits of those that are gone.
static RENAMED: AtomicU8 = AtomicU8::new(0);
// Kept, because creating an argument costs about 2% of a call.
static PXAT: Kept = Kept::empty();
static KEEPTTL: Kept = Kept::empty();
/// The latest expiry that was replicated, and its digits. Expiries lie on a grid, so keys under one
/// limit often share one, and each that does saves 4% of a call.
static EXPIRY_MS: AtomicU64 = AtomicU64::new(0);
static EXPIRY: Kept = Kept::empty();

impl NativeCommands {
    pub const NONE: Self = Self(0);
    pub const STRING: Self = Self(0b1);
    pub const DELETE: Self = Self(0b10);
    pub const SORTED_SET: Self = Self(0b11_1100);
    pub const HASH: Self = Self(0b1100_0000);

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub(super) fn ensure_replicable(self) -> Result<()> {
        let first_gone = NAMES.get((RENAMED.load(Relaxed) & self.0).trailing_zeros() as usize);
        first_gone.map_or(Ok(()), |name| Err(Error::Renamed(name)))
    }
}

/// `rename-command` acts only as a server starts, before modules load, so one look is enough.
pub fn start(ctx: Ctx) {
    RENAMED.store(0, Relaxed);
    for (bit, name) in NAMES.iter().enumerate().filter(|(_, name)| !exists(ctx, name)) {
        warn(&format!("{name} is renamed away; writes that replicate as it will be refused"));
        RENAMED.fetch_or(1 << bit, Relaxed);
    }
    PXAT.set(Some(b"PXAT"));
    KEEPTTL.set(Some(b"KEEPTTL"));
}

pub fn stop() {
    PXAT.set(None);
    KEEPTTL.set(None);
    EXPIRY.set(None);
}

fn exists(ctx: Ctx, command: &str) -> bool {
    let (get_keys, name) = (api!(RedisModule_GetCommandKeys), Owned::new(command.as_bytes()));
    // SAFETY: one live argument. Each of these commands needs more, so there is no list to free,
    // and errno tells an unknown command from a wrong count.
    unsafe { get_keys(ctx.raw(), [name.raw()].as_mut_ptr(), 1, &mut 0) };
    std::io::Error::last_os_error().raw_os_error() != Some(libc::ENOENT)
}

macro_rules! replicate {
    ($ctx:expr, $command:expr, $format:literal, $($argument:expr),+) => {{
        // SAFETY: the arguments match the format: `s` is a live string, `l` a 64-bit integer, `b` a
        // buffer and `v` an array of live strings, each with its length. The server copies them.
        let status = unsafe { api!(RedisModule_Replicate)($ctx.raw(), $command.as_ptr(), $format.as_ptr(), $($argument),+) };
        succeeded(status, "replicate a write")
    }};
}

#[inline]
pub fn set(ctx: Ctx, key: Str, value: &[u8], expiry: Expiry) -> Result<()> {
    let (start, len) = (value.as_ptr(), value.len());
    match expiry {
        Expiry::Keep => replicate!(ctx, c"SET", c"sbs", key.raw(), start, len, KEEPTTL.get()),
        Expiry::Never => replicate!(ctx, c"SET", c"sb", key.raw(), start, len),
        Expiry::AtMs(at_ms) => {
            if EXPIRY_MS.load(Relaxed) != at_ms || EXPIRY.get().is_null() {
                EXPIRY.set(Some(itoa::Buffer::new().format(at_ms).as_bytes()));
                EXPIRY_MS.store(at_ms, Relaxed);
            }
            replicate!(ctx, c"SET", c"sbss", key.raw(), start, len, PXAT.get(), EXPIRY.get())
        }
    }
}

pub fn unlink(ctx: Ctx, key: Str) -> Result<()> {
    replicate!(ctx, c"UNLINK", c"s", key.raw())
}

/// `command key words...`, in as many commands as it takes: none for no words.
pub fn with_words(ctx: Ctx, command: &CStr, key: Str, words: &[Str]) -> Result<()> {
    /// Even, so that no score is parted from its member. A Redis 6.2 replica drops its link at a
    /// command of over a million words.
    const MOST_WORDS: usize = 1_024;
    let send = |part: &[Str]| replicate!(ctx, command, c"sv", key.raw(), part.as_ptr(), part.len());
    words.chunks(MOST_WORDS).try_for_each(send)
}

pub fn expiry(ctx: Ctx, key: Str, expiry: Expiry) -> Result<()> {
    match expiry {
        Expiry::Keep => Ok(()),
        Expiry::Never => replicate!(ctx, c"PERSIST", c"s", key.raw()),
        Expiry::AtMs(ms) => replicate!(ctx, c"PEXPIREAT", c"sl", key.raw(), ms.cast_signed()),
    }
}
