//! `CL.SETTLE`, `CL.RELEASE` and `CL.RENEW`.

use super::batch::{self, KEYS, NUMKEYS, PerKey};
use super::options;
use crate::decimal;
use crate::error::{Result, invalid};
use crate::host::{Access, Call, Command, Keys};
use crate::limit::{MAX_COUNT, duration};
use crate::limiter::{self, Ending};
use crate::store::{self, Write};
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
    run: |call| {
        let (id, actuals) = parse_settle(call.args, call.keys.len())?;
        run(call, id, Ending::Settle(&actuals))
    },
};

pub const RELEASE: Command = Command {
    name: c"cl.release",
    summary: "Gives a hold back on every key that still has it.",
    arity: -4,
    params: &[NUMKEYS, KEYS, text("id")],
    run: |call| match call.args {
        [id] => run(call, options::id(id)?, Ending::Release),
        _ => Err(invalid!("one id must follow the keys; usage: {}", call.usage())),
    },
    ..SETTLE
};

pub const RENEW: Command = Command {
    name: c"cl.renew",
    summary: "Moves a hold's deadline, on every key or none.",
    params: &[NUMKEYS, KEYS, text("id"), text("duration")],
    run: |call| match call.args {
        [id, text] => {
            run(call, options::id(id)?, Ending::RenewMs(duration::argument("duration", text, 1)?))
        }
        _ => Err(invalid!("an id and a duration must follow the keys; usage: {}", call.usage())),
    },
    ..SETTLE
};

pub fn parse_settle<'a>(args: &[&'a [u8]], key_count: usize) -> Result<(&'a [u8], PerKey<u64>)> {
    match args {
        [id, actuals @ ..] if actuals.len() == key_count => {
            let actuals = actuals.iter().map(|text| decimal::within("actual", text, 0..=MAX_COUNT));
            Ok((options::id(id)?, actuals.collect::<Result<_>>()?))
        }
        _ => Err(invalid!(
            "an id and one actual cost for each of the {key_count} keys must follow the keys"
        )),
    }
}

fn run(call: &Call, id: &[u8], ending: Ending) -> Result<()> {
    let in_key = |index, error| batch::in_key(call, index, error);
    let (mut keys, mut writes) = (PerKey::new(), PerKey::new());
    batch::open_all(call, &mut keys)?;
    let opened = keys.iter().enumerate().map(|(index, key)| {
        store::limiter::open(key, call.now).map_err(|error| in_key(index, error))
    });
    let mut limiters = opened.collect::<Result<Vec<_>>>()?;
    let reason = limiter::end_holds(&mut limiters, id, ending, in_key)?;
    writes.resize_with(keys.len(), Write::default);
    for (index, ((mut limiter, key), write)) in
        limiters.into_iter().zip(&keys).zip(&mut writes).enumerate()
    {
        store::limiter::stage(&mut limiter, key, write).map_err(|error| in_key(index, error))?;
    }
    store::commit(call, &mut keys, &writes)?;
    call.reply().array(2).flag(reason.refuses()).bytes(reason.name());
    Ok(())
}
