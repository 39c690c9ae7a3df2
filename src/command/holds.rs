//! `CL.SETTLE`, `CL.RELEASE`, `CL.RENEW` and `CL.REFUND`.

use super::batch::{KEYS, NUMKEYS, PerKey};
use super::{arguments, waiting};
use crate::background::cleaning::store_of;
use crate::engine::{self, Ending};
use crate::error::{Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys};
use crate::spec::duration;
use crate::store;
use crate::syntax::{integer, text};

pub const SETTLE: Command = Command {
    name: c"cl.settle",
    summary: "Fixes the real cost of a hold, on every key or none.",
    complexity: "O(log ids + slots) for each key",
    access: Access::Write,
    keys: Keys::Counted,
    arity: -5,
    params: &[NUMKEYS, KEYS, text("id"), integer("actual").repeated()],
    tips: "",
    actions: &[],
    run: |call, keys| {
        let (id, actuals) = parse_settle(call.args, call.keys.len())?;
        run(call, keys, id, Ending::Settle(&actuals))
    },
};

pub const RELEASE: Command = Command {
    name: c"cl.release",
    summary: "Gives a hold back on every key that still has it.",
    arity: -4,
    params: &[NUMKEYS, KEYS, text("id")],
    run: |call, keys| match call.args {
        [id] => run(call, keys, arguments::id(id)?, Ending::Release),
        _ => Err(invalid!("one id must follow the keys; usage: {}", call.usage())),
    },
    ..SETTLE
};

pub const RENEW: Command = Command {
    name: c"cl.renew",
    summary: "Moves a hold's deadline, on every key or none.",
    params: &[NUMKEYS, KEYS, text("id"), text("duration")],
    run: |call, keys| match call.args {
        [id, text] => run(
            call,
            keys,
            arguments::id(id)?,
            Ending::RenewMs(duration::argument("duration", text, 1)?),
        ),
        _ => Err(invalid!("an id and a duration must follow the keys; usage: {}", call.usage())),
    },
    ..SETTLE
};

pub const REFUND: Command = Command {
    name: c"cl.refund",
    summary: "Lowers the real cost of a settled take, on every key or none.",
    arity: -4,
    params: &[NUMKEYS, KEYS, text("id"), integer("actual").repeated().optional()],
    run: |call, keys| {
        let (id, actuals) = match call.args {
            [id] => (arguments::id(id)?, PerKey::from_elem(0, call.keys.len())),
            args => parse_settle(args, call.keys.len())?,
        };
        run(call, keys, id, Ending::Refund(&actuals))
    },
    ..SETTLE
};

pub fn parse_settle<'a>(args: &[&'a [u8]], key_count: usize) -> Result<(&'a [u8], PerKey<u64>)> {
    match args {
        [id, actuals @ ..] if actuals.len() == key_count => {
            let actuals = actuals.iter().map(|text| arguments::units("actual", text));
            Ok((arguments::id(id)?, actuals.collect::<Result<_>>()?))
        }
        _ => Err(invalid!(
            "an id and one actual cost for each of the {key_count} keys must follow the keys"
        )),
    }
}

fn run<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>, id: &[u8], ending: Ending) -> Result<()> {
    let mut keys = keys.open_all();
    let reason = store::transact(&mut store_of(&call.scope, &mut keys), |keys| {
        engine::end_holds(keys, id, ending)
    })?;
    waiting::call_waiters(call)?;
    call.reply().array(2).flag(reason.refuses()).bytes(reason.name());
    Ok(())
}
