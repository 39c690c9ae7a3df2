//! `CL.SUSPEND`, `CL.RESUME`, `CL.OVERRIDE`, `CL.CREDIT` and `CL.RESET`.

use super::arguments;
use super::one_key::change_key;
use crate::engine::DEFAULT_KEEP_MS;
use crate::error::{Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys};
use crate::node;
use crate::spec::{Named, duration};
use crate::syntax::{KEY, Param, flag, integer, one_of, sequence, text};
use crate::time::Wait;

const FOR: Param = text("d").after("FOR").optional();
const ID: Param = text("id").after("ID");
const KEEP: Param = text("d").after("KEEP").optional();

pub const SUSPEND: Command = Command {
    name: c"cl.suspend",
    summary: "Refuses every take from a key for a time, whatever its limit.",
    complexity: "O(log ids + slots)",
    access: Access::Write,
    keys: Keys::First,
    arity: 3,
    params: &[KEY, one_of("length", &[text("duration"), flag("FOREVER")])],
    tips: "",
    actions: &[],
    run: |call, keys| {
        let length = length("duration", call.args.first().unwrap_or(&&b""[..]))?;
        let left = change_key(call, keys, |key| Ok(key.suspend(length)))?;
        super::waiting::call_suspended_waiters(call)?;
        call.reply().integer(left.as_reply());
        Ok(())
    },
};

pub const RESUME: Command = Command {
    name: c"cl.resume",
    summary: "Ends a key's suspension.",
    arity: 2,
    params: &[KEY],
    run: |call, keys| {
        change_key(call, keys, |key| Ok(key.resume())).map(|was| _ = call.reply().flag(was))
    },
    ..SUSPEND
};

pub const OVERRIDE: Command = Command {
    name: c"cl.override",
    summary: "Gives one key a limit of its own, or takes that away.",
    arity: -3,
    params: &[
        KEY,
        one_of("action", &[sequence("set", &[text("limit").after("SET"), FOR]), flag("DEL")]),
    ],
    run: set_or_delete_override,
    ..SUSPEND
};

pub const CREDIT: Command = Command {
    name: c"cl.credit",
    summary: "Adds units to a key's quota, or takes them back.",
    arity: -4,
    params: &[KEY, text("limit"), integer("n"), sequence("id_options", &[ID, KEEP]).optional()],
    run: credit,
    ..SUSPEND
};

pub const RESET: Command = Command {
    name: c"cl.reset",
    summary: "Forgets a key's counts and its lock, and keeps its controls and ids.",
    run: |call, keys| {
        change_key(call, keys, |key| key.reset()).map(|was| _ = call.reply().flag(was))
    },
    ..RESUME
};

pub fn length(name: &str, text: &[u8]) -> Result<Wait> {
    if text.trim_ascii().eq_ignore_ascii_case(b"FOREVER") {
        return Ok(Wait::Never);
    }
    duration::argument(name, text, 1).map(Wait::Ms)
}

fn set_or_delete_override<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>) -> Result<()> {
    match call.args {
        [action] if action.eq_ignore_ascii_case(b"DEL") => {
            call.reply().flag(change_key(call, keys, |key| Ok(key.delete_override()))?);
        }
        [action, text, rest @ ..] if action.eq_ignore_ascii_case(b"SET") => {
            let [given] = arguments::read(rest, &[FOR])
                .map_err(|error| arguments::hint_at_quotes(error, rest))?;
            let length = given.map_or(Ok(Wait::Never), |text| length("FOR", text))?;
            let Named { name: None, limit: Some(limit), .. } =
                node::with(|node| node.limits.parse(text))??
            else {
                return Err(invalid!(
                    "an override is a limit without an @name; the calls keep their own name"
                ));
            };
            change_key(call, keys, |key| key.set_override(limit, length))?;
            call.reply().ok();
        }
        _ => return Err(invalid!("usage: {}", call.usage())),
    }
    Ok(())
}

fn credit<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>) -> Result<()> {
    let [text, n, rest @ ..] = call.args else { return Err(invalid!("usage: {}", call.usage())) };
    let limit = node::with(|node| node.limits.resolve(text))??;
    let (delta, [id, keep]) = (arguments::delta(n)?, arguments::read(rest, &[ID, KEEP])?);
    if id.is_none() && keep.is_some() {
        return Err(invalid!("KEEP needs an ID"));
    }
    let id = id.map(arguments::id).transpose()?;
    let keep_ms = keep.map_or(Ok(DEFAULT_KEEP_MS), |text| duration::argument("KEEP", text, 0))?;
    let credited = change_key(call, keys, |key| key.credit(&limit.asked, delta, id, keep_ms))?;
    let reply = call.reply().array(4).flag(credited.reason.refuses());
    reply.count(credited.limit).count(credited.remaining).bytes(credited.reason.name());
    Ok(())
}
