//! From the server's command callback to a handler.

use super::*;
use weir_core::Time;
use weir_core::command::syntax::Keys;

static LAST_CALL_NS: AtomicU64 = AtomicU64::new(0);

/// When a command of the module last ran.
pub fn last_call() -> Time {
    Time(LAST_CALL_NS.load(Relaxed))
}

pub type Entry = unsafe extern "C" fn(RawCtx, *mut RawStr, c_int) -> c_int;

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
        let command = module()?.commands.get(row).ok_or_else(|| failure("route a command"))?;
        let answer = |strings: &[Str], words: &[&[u8]]| {
            if command.syntax.keys == Keys::Counted && counted_keys::is_asked_for(ctx) {
                counted_keys::declare(ctx, words);
                return Ok(());
            }
            run(ctx, (row, command), (strings, words), None).map(drop)
        };
        // SAFETY: the server keeps the arguments until the callback returns. The first is the name.
        unsafe { with_arguments(argv.add(1), argc.saturating_sub(1), answer) }
    });
    OK
}

/// Runs a blocked client's command again, and says whether it has replied.
///
/// # Safety
/// The arguments must be those of a running reply callback.
pub unsafe fn try_again(ctx: Ctx, argv: *mut RawStr, argc: c_int, ticket: u64) -> bool {
    let mut has_replied = true;
    let answer = |strings: &[Str], words: &[&[u8]]| {
        let ([_, strings @ ..], [name, words @ ..]) = (strings, words) else {
            return Err(failure("name a command"));
        };
        let row = module()?.commands.iter().enumerate().find(|(_, it)| it.syntax.is_named(name));
        let row = row.ok_or_else(|| failure("route a command"))?;
        run(ctx, row, (strings, words), Some(ticket)).map(|replied| has_replied = replied)
    };
    // SAFETY: the server keeps a blocked client's arguments.
    replying_with_errors(ctx, || unsafe { with_arguments(argv, argc, answer) });
    has_replied
}

/// Runs a callback that owes a reply. Its error or its panic becomes that reply.
pub fn replying_with_errors(ctx: Ctx, callback: impl FnOnce() -> Result<()>) {
    if let Err(error) = guarded(callback) {
        quietly(|| Reply::new(ctx).error(&error));
    }
}

type Row<'a> = (usize, &'a Command);
/// What follows a command's name, as strings and as their bytes.
type Words<'a> = (&'a [Str<'a>], &'a [&'a [u8]]);

/// Returns false if a woken client stays blocked. Inlining it saves 1% of a call.
#[inline(always)]
fn run(ctx: Ctx, (row, command): Row, (strings, words): Words, woken: Option<u64>) -> Result<bool> {
    // This checks the arity too, which Redis 6.2 doesn't for modules.
    let (given, name) = (command.syntax.split(words)?, command.syntax.name);
    let (now, writes) = (now(), command.access.writes());
    LAST_CALL_NS.store(now.ns(), Relaxed);
    let from_keys = strings.get(usize::from(command.syntax.keys == Keys::Counted)..);
    let names = from_keys.and_then(|all| all.get(..given.keys.len())).unwrap_or_default();
    let scope = Scope { ctx, event: name, is_command: woken.is_none(), now };
    if given.keys.len() > 1 {
        counted_keys::ensure_served_together(&scope, names, given.keys)?;
    }
    let call = Call { scope, row, given, strings, names, woken, is_waiting: false.into() };
    let is_for_admins = matches!(command.access, Access::Admin | Access::AdminWrite);
    if is_for_admins && !has_categories_and_dry_runs() {
        call.require_right_to(&name.to_string_lossy(), words)?;
    }
    let purpose = if writes { Use::Write } else { Use::Read };
    (command.run)(&call, DeclaredKeys { ctx, names, purpose }).map(|()| !call.is_waiting.get())
}
