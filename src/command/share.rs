//! `CL.SHARE`.

use crate::background::{self, sharing};
use crate::error::{Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Key, Kind, Scope};
use crate::node;
use weir_core::policy::{MAX_POLICIES, Share};
use weir_core::{Error, Value, ensure};

pub const SHARE: Command = Command::new(&Share::SYNTAX, Access::AdminWrite, run);

fn run(call: &Call, keys: DeclaredKeys) -> Result<()> {
    let share = Share::parse(&call.given)?;
    ensure!(call.scope.database() == 0, "shared policies live in database 0; SELECT 0 first");
    let was_there = keys.open(|keys| write(&call.scope, keys, &share))?;
    let reply = if share.1.is_some() { Value::Ok } else { was_there.into() };
    let Share(name, policy) = share;
    let old = node::with(|node| node.limits.shared_mut().set(name.clone(), policy.clone()));
    super::policy::log_change(call, "shared", &name, [old.as_ref(), policy.as_ref()]);
    call.answer(&reply)
}

/// Says whether the hash had the name.
fn write(scope: &Scope, keys: &mut [Key], Share(name, policy): &Share) -> Result<bool> {
    let key = keys.first_mut().filter(|key| matches!(key.kind(), Kind::Missing | Kind::Hash));
    let (key, field) = (key.ok_or(Error::WrongType)?, name.as_str().as_bytes());
    // The first change of a run takes in the whole hash. Each later one only has its own name.
    if !node::with(|node| node.has_untold_share) {
        let unusable =
            |why| invalid!("weir:policies can't be used, since {why}; mend it with HDEL");
        let fields = sharing::fields_of(key).map_err(unusable)?;
        node::with(|node| node.limits.update_shared(Ok(fields)));
        node::with(|node| node.has_untold_share = true);
        background::set_alarm(scope);
    }
    let was_there = key.has_field(field);
    let fits = policy.is_none() || was_there || key.len() < MAX_POLICIES;
    ensure!(fits, "policy {name}: at most {MAX_POLICIES} policies can be shared; delete one first");
    if policy.is_some() || was_there {
        // Like any other setting, it can be changed over `maxmemory`.
        scope.clear_to_write(Kind::Hash)?;
        let written = key.set_field(field, policy.as_ref().map(|policy| policy.text.as_bytes()));
        scope.announce(keys);
        written?;
    }
    Ok(was_there)
}
