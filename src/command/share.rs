//! `CL.SHARE`.

use crate::background::{self, sharing};
use crate::error::{Error, Quoted, Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys, Kind, NativeCommands};
use crate::policy::{MAX_POLICIES, Policy};
use crate::spec::Name;
use crate::syntax::{KEY, one_of, sequence, text};

pub const SHARE: Command = Command {
    name: c"cl.share",
    summary: "Sets or deletes a named limit for every node.",
    complexity: "O(N) for N shared policies",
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
    let mut fields = sharing::fields_of(&keys[0]).map_err(|fault| {
        invalid!("weir:policies can't be used, since {fault}; mend it with HDEL")
    })?;
    let count = fields.len();
    fields.retain(|(other, _)| other != field);
    let was_there = fields.len() < count;
    if policy.is_some() && fields.len() >= MAX_POLICIES {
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
    fields.extend(text.map(|text| (field.to_vec(), text.to_vec())));
    sharing::apply(&call.scope, Ok(fields), true)?;
    background::set_alarm(&call.scope)?;
    match policy {
        Some(_) => call.reply().ok(),
        None => _ = call.reply().flag(was_there),
    }
    Ok(())
}
