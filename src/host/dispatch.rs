//! From the server's command callback to a handler.

use super::api::{self, Ctx, OK, RawCtx, RawStr, Str, failure};
use super::call::{Call, DeclaredKeys};
use super::definition::{Access, Command, Keys, MODULE};
use super::guard::guarded;
use super::key::Use;
use super::reply::Reply;
use super::scope::Scope;
use super::{access, clock, counted_keys};
use crate::error::{Result, invalid};
use crate::time::Time;
use crate::{numkeys, syntax};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static LAST_CALL_NS: AtomicU64 = AtomicU64::new(0);

/// When a command of the module last ran.
pub fn last_call() -> Time {
    Time(LAST_CALL_NS.load(Relaxed))
}

type Entry = unsafe extern "C" fn(RawCtx, *mut RawStr, c_int) -> c_int;

macro_rules! entries {
    ($($row:literal)*) => { &[$(entry::<$row>),*] };
}

/// A callback is told nothing about its command, so each row of the table has its own. A table with
/// more rows than this fails the load.
pub const ENTRIES: &[Entry] =
    entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27);

unsafe extern "C" fn entry<const ROW: usize>(ctx: RawCtx, argv: *mut RawStr, argc: c_int) -> c_int {
    // SAFETY: these are the server's own arguments, passed on unchanged.
    unsafe { dispatch(ctx, argv, argc, ROW) }
}

/// # Safety
/// The first three arguments must be those of a running command callback.
#[inline(never)]
unsafe fn dispatch(ctx: RawCtx, argv: *mut RawStr, argc: c_int, row: usize) -> c_int {
    // SAFETY: by the contract above.
    let ctx = unsafe { Ctx::new(ctx) };
    replying_with_errors(ctx, || {
        let command = MODULE.get().and_then(|module| module.commands.get(row));
        let command = command.ok_or_else(|| failure("route a command"))?;
        let answer = |strings: &[Str], words: &[&[u8]]| {
            if command.keys == Keys::Counted && counted_keys::is_asked_for(ctx) {
                counted_keys::declare(ctx, words);
                return Ok(());
            }
            run(ctx, command, strings, words, None).map(drop)
        };
        // SAFETY: the server keeps the arguments until the callback returns. The first is the name.
        unsafe { api::with_arguments(argv.add(1), argc.saturating_sub(1), answer) }
    });
    OK
}

/// Runs a blocked client's command again, and says whether it has replied.
///
/// # Safety
/// The first three arguments must be those of a running reply callback.
pub unsafe fn try_again(ctx: RawCtx, argv: *mut RawStr, argc: c_int, ticket: u64) -> bool {
    // SAFETY: by the contract above.
    let (ctx, mut has_replied) = (unsafe { Ctx::new(ctx) }, true);
    let answer = |strings: &[Str], words: &[&[u8]]| {
        let is_named = |row: &&Command| {
            words.first().is_some_and(|name| name.eq_ignore_ascii_case(row.name.to_bytes()))
        };
        let command = MODULE.get().and_then(|module| module.commands.iter().find(is_named));
        let command = command.ok_or_else(|| failure("route a command"))?;
        let (strings, words) =
            (strings.get(1..).unwrap_or_default(), words.get(1..).unwrap_or_default());
        run(ctx, command, strings, words, Some(ticket)).map(|replied| has_replied = replied)
    };
    // SAFETY: the server keeps a blocked client's arguments.
    replying_with_errors(ctx, || unsafe { api::with_arguments(argv, argc, answer) });
    has_replied
}

/// Runs a callback that owes a reply. Its error or its panic becomes that reply.
#[inline]
pub fn replying_with_errors(ctx: Ctx, callback: impl FnOnce() -> Result<()>) {
    if let Err(error) = guarded(callback) {
        let _ = guarded(|| {
            Reply::new(ctx).error(&error);
            Ok(())
        });
    }
}

/// The strings and the words are those after the name. Returns false if a woken client stays blocked. Inlining it saves 1% of a call.
#[inline(always)]
fn run(
    ctx: Ctx,
    command: &Command,
    strings: &[Str],
    words: &[&[u8]],
    woken: Option<u64>,
) -> Result<bool> {
    // Redis 6.2 checks no arity for modules.
    let needed = (command.arity.unsigned_abs() as usize).saturating_sub(1);
    if words.len() < needed || (command.arity > 0 && words.len() > needed) {
        let usage = syntax::usage(&command.name.to_string_lossy(), command.params);
        return Err(invalid!("wrong number of arguments; usage: {usage}"));
    }
    let key_range = match command.keys {
        Keys::None => 0..0,
        Keys::First => 0..words.len().min(1),
        Keys::Counted => {
            let keys = numkeys::keys(words)?;
            numkeys::ensure_distinct(keys)?;
            1..keys.len().saturating_add(1)
        }
    };
    if matches!(command.access, Access::Admin | Access::AdminWrite)
        && !api::has_categories_and_dry_runs()
    {
        access::require_right_to(ctx, &command.name.to_string_lossy(), words)?;
    }
    let now = clock::now();
    LAST_CALL_NS.store(now.ns(), Relaxed);
    let (writes, names) =
        (command.access.writes(), strings.get(key_range.clone()).unwrap_or_default());
    let call = Call {
        scope: Scope { ctx, event: command.name, is_command: woken.is_none(), writes, now },
        params: command.params,
        strings,
        key_strings: names,
        args: words.get(key_range.end..).unwrap_or_default(),
        keys: words.get(key_range).unwrap_or_default(),
        woken,
        stays_blocked: Cell::new(false),
    };
    counted_keys::ensure_served_together(&call.scope, call.keys)?;
    let keys = DeclaredKeys { ctx, names, purpose: if writes { Use::Write } else { Use::Read } };
    (command.run)(&call, keys).map_err(|error| error.naming(call.keys))?;
    Ok(!call.stays_blocked.get())
}
