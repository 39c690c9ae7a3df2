//! The native commands that replicas and the AOF get in place of Weir's.
//!
//! A backlog can exist with no replica connected, and only Replicate counts toward RDB save
//! points, so no write ever skips this.

use super::api::{Ctx, Kept, Owned, Str, api, succeeded, warn};
use crate::error::{Error, Result};
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use weir_core::Expiry;

/// Which kinds of write a command is about to make.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NativeCommands(u8);

const NEEDS: [(NativeCommands, &str); 8] = [
    (NativeCommands::STRING, "SET"),
    (NativeCommands::DELETE, "UNLINK"),
    (NativeCommands::SORTED_SET, "ZADD"),
    (NativeCommands::SORTED_SET, "ZREM"),
    (NativeCommands::SORTED_SET, "PEXPIREAT"),
    (NativeCommands::SORTED_SET, "PERSIST"),
    (NativeCommands::HASH, "HSET"),
    (NativeCommands::HASH, "HDEL"),
];

/// One bit for each row of `NEEDS` whose command is gone.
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
    pub const STRING: Self = Self(1);
    pub const DELETE: Self = Self(2);
    pub const SORTED_SET: Self = Self(4);
    pub const HASH: Self = Self(8);

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub(super) fn ensure_replicable(self) -> Result<()> {
        let renamed = RENAMED.load(Relaxed);
        if renamed == 0 {
            return Ok(());
        }
        let mut rows = NEEDS.iter().enumerate();
        match rows.find(|(row, (kind, _))| renamed >> row & 1 == 1 && self.0 & kind.0 != 0) {
            Some((_, (_, command))) => Err(Error::Renamed(command)),
            None => Ok(()),
        }
    }
}

/// `rename-command` acts only as a server starts, before modules load, so one look is enough.
pub fn start(ctx: Ctx) {
    let mut renamed = 0;
    for (row, (_, command)) in NEEDS.iter().enumerate() {
        if !exists(ctx, command) {
            warn(&format!(
                "{command} is renamed away; writes that replicate as it will be refused"
            ));
            renamed |= 1 << row;
        }
    }
    RENAMED.store(renamed, Relaxed);
    PXAT.set(Some(b"PXAT"));
    KEEPTTL.set(Some(b"KEEPTTL"));
}

pub fn stop() {
    PXAT.set(None);
    KEEPTTL.set(None);
    EXPIRY.set(None);
}

fn exists(ctx: Ctx, command: &str) -> bool {
    let name = Owned::new(command.as_bytes());
    let mut key_count: c_int = 0;
    // SAFETY: one live argument. Each of these commands needs more, so there is no list to free,
    // and errno tells an unknown command from a wrong count.
    unsafe {
        api!(RedisModule_GetCommandKeys)(ctx.raw(), [name.raw()].as_mut_ptr(), 1, &mut key_count)
    };
    std::io::Error::last_os_error().raw_os_error() != Some(libc::ENOENT)
}

macro_rules! replicate {
    ($ctx:expr, $command:expr, $format:literal, $($argument:expr),+) => {{
        // SAFETY: the arguments match the format: `s` is a live string, `b` a buffer and its
        // length, `v` an array of live strings and its length. The server copies or retains each.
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
    words.chunks(MOST_WORDS).try_for_each(|words| {
        replicate!(ctx, command, c"sv", key.raw(), words.as_ptr(), words.len())
    })
}

pub fn expiry(ctx: Ctx, key: Str, expiry: Expiry) -> Result<()> {
    match expiry {
        Expiry::Keep => Ok(()),
        Expiry::Never => replicate!(ctx, c"PERSIST", c"s", key.raw()),
        Expiry::AtMs(at_ms) => {
            let mut digits = itoa::Buffer::new();
            let at = digits.format(at_ms);
            replicate!(ctx, c"PEXPIREAT", c"sb", key.raw(), at.as_ptr(), at.len())
        }
    }
}
