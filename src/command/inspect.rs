//! `CL.INFO`.

use crate::counter::Number;
use crate::error::Result;
use crate::host::{Access, Call, Command, Keys, Kind};
use crate::store::{self, format};
use crate::syntax::KEY;
use crate::time::Wait;
use num_bigint::BigInt;

pub const INFO: Command = Command {
    name: c"cl.info",
    summary: "Shows a key's state as named fields.",
    complexity: "O(log ids + slots)",
    access: Access::Read,
    keys: Keys::First,
    arity: 2,
    params: &[KEY],
    tips: "nondeterministic_output",
    actions: &[],
    run,
};

/// Expired holds that are counted out before the figures are read.
const MOST_EXPIRED: usize = 1_000;
const LISTED_HOLDS: usize = 10;

fn run(call: &Call) -> Result<()> {
    let (key, reply) = (call.open(0)?, call.reply());
    let ttl_ms =
        key.expires_ms().map_or(Wait::Never, |at_ms| Wait::until(at_ms, call.now)).as_reply();
    if key.kind() == Kind::Missing {
        reply.nil();
        return Ok(());
    }
    if let Ok(Some(value)) = key.string()
        && BigInt::stored(value).is_ok()
    {
        reply
            .map(3)
            .bytes("type")
            .bytes("integer")
            .bytes("value")
            .bytes(value)
            .bytes("ttl_ms")
            .integer(ttl_ms);
        return Ok(());
    }

    let mut limiter = store::limiter::open(&key, call.now)?;
    let mut share = 0..MOST_EXPIRED;
    limiter.expire_while(|_| share.next().is_some())?;
    let holds = limiter.ledger.live_holds(limiter.now().ms(), LISTED_HOLDS)?;
    let (meter, ids, locked) = (&limiter.state.meter, &limiter.ledger.summary, limiter.lock_wait());
    let remaining =
        if locked == Wait::NONE { meter.capacity().saturating_sub(meter.used()) } else { 0 };
    let units = |units: u64| if meter.is_off() { -1 } else { units.cast_signed() };
    let wait = |wait| limiter.for_caller(wait).as_reply();
    let mut fields = vec![
        ("limit", units(meter.limit())),
        ("used", meter.used().cast_signed()),
        ("remaining", units(remaining)),
        ("reset_ms", wait(limiter.refill_wait().max(locked))),
        ("locked_ms", wait(locked)),
        ("ttl_ms", ttl_ms),
        ("format", format::VERSION.into()),
        ("ids", ids.ids.into()),
        ("holds", ids.holds.into()),
        ("held", ids.held.cast_signed()),
    ];
    if meter.is_stock() {
        let levels = limiter.levels();
        fields.extend([
            ("available", levels.available.cast_signed()),
            ("sold", levels.sold.cast_signed()),
        ]);
    }

    reply
        .map(fields.len().saturating_add(3))
        .bytes("type")
        .bytes(meter.name())
        .bytes("rule")
        .bytes(meter.to_string());
    for (name, value) in fields {
        reply.bytes(name).integer(value);
    }
    reply.bytes("next_holds").array(holds.len());
    for hold in holds {
        let left = Wait::until(hold.record.ends_ms, limiter.now());
        reply.array(3).bytes(hold.id).count(hold.record.charge.units).integer(wait(left));
    }
    Ok(())
}
