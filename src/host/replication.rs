//! The native commands that replicas and the AOF get in place of Weir's.
//!
//! A backlog can exist with no replica connected, and only Replicate counts toward RDB save
//! points, so no write ever skips this.

use super::*;
use std::sync::atomic::AtomicU8;
use weir_core::Expiry;

const NAMES: [&str; 8] = ["SET", "UNLINK", "ZADD", "ZREM", "PEXPIREAT", "PERSIST", "HSET", "HDEL"];

/// One bit for each of them that is gone.
static RENAMED: AtomicU8 = AtomicU8::new(0);
// Kept, because creating an argument costs about 2% of a call.
static PXAT: Kept = Kept::empty();
static KEEPTTL: Kept = Kept::empty();
/// The latest expiry that was replicated, and its digits. Expiries lie on a grid, so keys under one
/// limit often share one, and each that does saves 4% of a call.
static EXPIRY_MS: AtomicU64 = AtomicU64::new(0);
static EXPIRY: Kept = Kept::empty();

impl Scope<'_> {
    /// Refuses unless the server has the commands that replicate a write that leaves a key of this
    /// kind. Asking before the first write is what makes a command write everything or nothing.
    #[inline(always)]
    pub fn clear_to_write(&self, becomes: Kind) -> Result<()> {
        let needed: u8 = match becomes {
            Kind::String => 0b1,                 // SET
            Kind::Missing | Kind::Other => 0b10, // UNLINK
            Kind::SortedSet => 0b11_1100,        // ZADD, ZREM, PEXPIREAT and PERSIST
            Kind::Hash => 0b1100_0000,           // HSET and HDEL
        };
        let first_gone = NAMES.get((RENAMED.load(Relaxed) & needed).trailing_zeros() as usize);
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
        // buffer and `v` an array of live strings, each with its length. All are copied or retained.
        let status = unsafe { api!(RedisModule_Replicate)($ctx.raw(), $command.as_ptr(), $format.as_ptr(), $($argument),+) };
        succeeded(status, "replicate a write")
    }};
}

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
