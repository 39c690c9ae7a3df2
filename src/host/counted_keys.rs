//! How the server learns the keys of a command that starts with `numkeys`.
//!
//! The module API's own way, the flag `getkeys-api`, is unsafe from version 8 on. Those servers may
//! ask for the keys on an I/O thread, where the context that they make for it races with the main
//! thread for the replication queue. `io-threads` can be set while a server runs, so the way is
//! chosen by the version alone.

use super::*;
use std::sync::LazyLock;
use weir_core::command::arguments::counted_keys;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyLookup {
    /// The server calls the command to ask, and [`declare`] answers. Before version 8, a key spec
    /// alone gives no routing, and on Redis 6.2 no ACL check either.
    Callback,
    /// A `keynum` spec serves ACLs and routing.
    Spec,
    /// A `keynum` spec serves only ACLs. So a second spec names the first key, by which the server
    /// routes the call, and [`ensure_served_together`] checks the others.
    SpecAndFirstKey,
}

pub static KEY_LOOKUP: LazyLock<KeyLookup> = LazyLock::new(|| match server_version() {
    // Valkey gives the same version for all of its releases, but has had this function only since 8.
    _ if is_valkey() && optional!(RedisModule_ClusterKeySlot).is_some() => {
        KeyLookup::SpecAndFirstKey
    }
    ..0x08_00_00 => KeyLookup::Callback,
    0x08_00_00..0x08_06_00 => KeyLookup::SpecAndFirstKey,
    _ => KeyLookup::Spec,
});

/// Whether the server only asks where the keys are.
pub fn is_asked_for(ctx: Ctx) -> bool {
    // SAFETY: the context is live.
    *KEY_LOOKUP == KeyLookup::Callback
        && unsafe { api!(RedisModule_IsKeysPositionRequest)(ctx.raw()) } != 0
}

/// Tells the server where the keys are. This runs before any check of the arguments. If they are
/// bad it declares no key, and the command then touches none.
pub fn declare(ctx: Ctx, words: &[&[u8]]) {
    let (keys, _) = counted_keys(words).unwrap_or_default();
    for position in (2..=c_int::MAX).take(keys.len()) {
        // SAFETY: the context is live and the position is among the arguments.
        unsafe { api!(RedisModule_KeyAtPos)(ctx.raw(), position) };
    }
}

/// Gives the error that a cluster would have given, had it looked at every key. `keys` are the bytes
/// of `names`.
pub fn ensure_served_together(scope: &Scope, names: &[Str], keys: &[&[u8]]) -> Result<()> {
    if *KEY_LOOKUP != KeyLookup::SpecAndFirstKey || !scope.is_in_cluster() {
        return Ok(());
    }
    // SAFETY: the string is live.
    let mut slots = names.iter().map(|it| unsafe { api!(RedisModule_ClusterKeySlot)(it.raw()) });
    let first_slot = slots.next();
    // This must come first. Once a module has tried a command on two slots, Valkey 9.1 fails its
    // later commands too, whatever their keys.
    if slots.any(|slot| Some(slot) != first_slot) {
        return Err(Error::Server("CROSSSLOT Keys in request don't hash to the same slot".into()));
    }
    // Somebody's script can do that too. The check then fails even with no key, and tells nothing.
    let is_check_broken = || native::objection(scope.ctx, Check::Slot, "PING", &[""; 0]).is_some();
    let try_again =
        || Error::Server("TRYAGAIN Multiple keys request during rehashing of slot".into());
    if scope.serves(keys) || is_check_broken() { Ok(()) } else { Err(try_again()) }
}
