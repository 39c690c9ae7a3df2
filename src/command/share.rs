//! `CL.SHARE`.

use crate::background::{self, sharing};
use crate::error::{Error, Quoted, Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys, Kind, NativeCommands};
use crate::node;
use crate::policy::{MAX_POLICIES, Policy};
use crate::spec::Name;
use crate::syntax::{KEY, one_of, sequence, text};

pub const SHARE: Command = Command {
    name: c"cl.share",
    summary: "Sets or deletes a named limit for every node.",
    complexity: "O(N) for N shared policies, once in a transaction",
    access: Access::AdminWrite,
    keys: Keys::First,
    arity: -4,
    params: &[
        KEY,
        one_of(
            "action",
            &[
                sequence("set", &[text("name").after("SET"), text("limit")]),
                text("name").after("DEL"),
            ],
        ),
    ],
    tips: "",
    actions: &[],
    run,
};

/// The name, and its policy unless it is to be deleted.
fn parse(call: &Call) -> Result<(Name, Option<Policy>)> {
    if let Some(key) = call.keys.first().filter(|key| **key != sharing::KEY) {
        return Err(invalid!(
            "shared policies live in the key weir:policies, not in {}",
            Quoted(key)
        ));
    }
    if call.scope.database() != 0 {
        return Err(invalid!("shared policies live in database 0; SELECT 0 first"));
    }
    match call.args {
        [action, name, limit] if action.eq_ignore_ascii_case(b"SET") => {
            let name = Name::parse(name.trim_ascii())?;
            let policy = Policy::parse(&name, limit)
                .map_err(|error| error.about(format_args!("policy {name}")))?;
            Ok((name, Some(policy)))
        }
        [action, name] if action.eq_ignore_ascii_case(b"DEL") => {
            Ok((Name::parse(name.trim_ascii())?, None))
        }
        [action, _, _, _, ..] if action.eq_ignore_ascii_case(b"SET") => {
            Err(invalid!("a limit is one argument, so put it in quotes"))
        }
        _ => Err(invalid!("usage: {}", call.usage())),
    }
}

fn run(call: &Call, keys: DeclaredKeys) -> Result<()> {
    let (name, policy) = parse(call)?;
    let (mut keys, field) = (keys.open_one()?, name.as_str().as_bytes());
    if !matches!(keys[0].kind(), Kind::Missing | Kind::Hash) {
        return Err(Error::WrongType);
    }
    // The first change of a run takes in the whole hash. Each later one only has its own name.
    if !node::with(|node| node.has_untold_share)? {
        let fields = sharing::fields_of(&keys[0]).map_err(|fault| {
            invalid!("weir:policies can't be used, since {fault}; mend it with HDEL")
        })?;
        node::with(|node| {
            node.limits.update_shared(Ok(fields));
            node.has_untold_share = true;
        })?;
        background::set_alarm(&call.scope)?;
    }
    let was_there = keys[0].has_field(field);
    if policy.is_some() && !was_there && keys[0].len() >= MAX_POLICIES {
        return Err(invalid!(
            "policy {name}: at most {MAX_POLICIES} policies can be shared; delete one first"
        ));
    }
    let text = policy.as_ref().map(|policy| policy.text.as_bytes());
    if text.is_some() || was_there {
        // Like any other setting, it can be changed over `maxmemory`.
        call.scope.clear_to_write(NativeCommands::HASH, false)?;
        let written = keys[0].set_field(field, text);
        call.scope.announce(&mut keys);
        written?;
    }
    let is_set = policy.is_some();
    node::with(|node| node.limits.shared_mut().set(name, policy))?;
    match is_set {
        true => call.reply().ok(),
        false => _ = call.reply().flag(was_there),
    }
    Ok(())
}
