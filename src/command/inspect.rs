//! `CL.INFO` and `CL.HOLDS`.

use super::arguments;
use crate::background::cleaning::store_of;
use crate::counter::Number;
use crate::decimal;
use crate::engine::{IdReport, Report};
use crate::error::{Quoted, Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys, Kind, Reply};
use crate::ids::{MAX_ID_BYTES, Place};
use crate::store;
use crate::syntax::{KEY, Param, integer, one_of, sequence, text};
use crate::time::Wait;
use num_bigint::BigInt;

const ID: Param = text("id").after("ID");
const AFTER: Param = text("cursor").after("AFTER").optional();
const COUNT: Param = integer("n").after("COUNT").optional();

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
    run: info,
};

pub const HOLDS: Command = Command {
    name: c"cl.holds",
    summary: "Shows what became of an id, or lists a key's live holds.",
    complexity: "O(log ids) for each hold shown",
    arity: -2,
    params: &[KEY, one_of("which", &[ID, sequence("page", &[AFTER, COUNT])])],
    run: holds,
    ..INFO
};

fn info<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>) -> Result<()> {
    let (mut keys, reply) = (keys.open_one()?, call.reply());
    let ttl = keys[0].expires_ms().map_or(Wait::Never, |at_ms| Wait::until(at_ms, call.scope.now));
    if keys[0].kind() == Kind::Missing {
        reply.nil();
    } else if let Ok(Some(value)) = keys[0].string()
        && BigInt::stored(value).is_ok()
    {
        reply.map(3).bytes("type").bytes("integer").bytes("value").bytes(value);
        reply.bytes("ttl_ms").integer(ttl.as_reply());
    } else {
        let (report, version) =
            store::transact_one(&mut store_of(&call.scope, &mut keys), |key| {
                Ok((key.report()?, key.stored_version))
            })?;
        reply_with_report(reply, &report, ttl, version.unwrap_or(0));
    }
    Ok(())
}

/// The fields after `next_holds` are there only for a key that has such a thing.
fn reply_with_report(reply: Reply, report: &Report, ttl: Wait, version: u8) {
    let (limit, remaining) =
        report.units.map_or((-1, -1), |(limit, left)| (limit.cast_signed(), left.cast_signed()));
    let mut numbers = vec![
        ("limit", limit),
        ("used", report.used.cast_signed()),
        ("remaining", remaining),
        ("reset_ms", report.reset.as_reply()),
        ("locked_ms", report.locked.as_reply()),
        ("ttl_ms", ttl.as_reply()),
        ("format", version.into()),
        ("ids", report.ids.into()),
        ("holds", report.holds.into()),
        ("held", report.held.cast_signed()),
    ];
    if let Some(stock) = report.stock {
        numbers.extend([
            ("available", stock.available.cast_signed()),
            ("sold", stock.sold.cast_signed()),
        ]);
    }
    let controls = [
        report.suspended.map(|left| ("suspended_ms", left.as_reply())),
        (report.credit > 0).then_some(("credit", report.credit.cast_signed())),
        report.override_limit.as_ref().map(|(_, left)| ("override_ms", left.as_reply())),
    ];
    let has_others = [report.override_limit.is_some(), !report.remembered.is_empty()];
    let optional =
        controls.iter().map(Option::is_some).chain(has_others).filter(|is_there| *is_there);

    reply.map(numbers.len().saturating_add(3).saturating_add(optional.count()));
    reply.bytes("type").bytes(report.kind).bytes("rule").bytes(&report.rules);
    numbers.into_iter().for_each(|(name, value)| _ = reply.bytes(name).integer(value));
    reply.bytes("next_holds").array(report.next_holds.len());
    for hold in &report.next_holds {
        reply.array(3).bytes(&hold.id).count(hold.units).integer(hold.left.as_reply());
    }
    controls.into_iter().flatten().for_each(|(name, value)| _ = reply.bytes(name).integer(value));
    if let Some((limit, _)) = &report.override_limit {
        reply.bytes("override").bytes(limit);
    }
    if !report.remembered.is_empty() {
        reply.bytes("remembered").array(report.remembered.len());
        report
            .remembered
            .iter()
            .for_each(|(rule, used)| _ = reply.array(2).bytes(rule).count(*used));
    }
}

fn holds<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>) -> Result<()> {
    let (mut keys, reply) = (keys.open_one()?, call.reply());
    let mut store = store_of(&call.scope, &mut keys);
    match arguments::read(call.args, &[ID, AFTER, COUNT])? {
        [Some(id), None, None] => {
            let id = arguments::id(id)?;
            match store::transact_one(&mut store, |key| key.find_take(id))? {
                Some(found) => reply_with_id(reply, &found),
                None => reply.nil(),
            }
        }
        [None, cursor, count] => {
            let from = cursor.map_or(Ok(Place::default()), read_cursor)?;
            let count = count.map_or(Ok(100), |n| decimal::within("COUNT", n, 1..=1_000))? as usize;
            let (count, mut page) = store::transact_one(&mut store, |key| {
                let count = key.page_size(count);
                Ok((count, key.live_holds(&from, count.saturating_add(1))?))
            })?;
            let next = page.split_off(count.min(page.len())).pop();
            reply
                .array(2)
                .bytes(next.map_or("0".into(), |next| cursor_at(&next)))
                .array(page.len());
            page.iter().for_each(|hold| reply_with_id(reply, hold));
        }
        _ => {
            return Err(invalid!("give ID for one id, or AFTER and COUNT for a listing, not both"));
        }
    }
    Ok(())
}

fn reply_with_id(reply: Reply, found: &IdReport) {
    reply
        .array(4)
        .bytes(&found.id)
        .bytes(found.status)
        .count(found.units)
        .integer(found.left.as_reply());
}

/// The deadline and the id of the next hold to list. The id is in hexadecimal, so that a cursor
/// can be typed and stored as text.
fn cursor_at(next: &IdReport) -> String {
    next.id.iter().fold(format!("{}-", next.deadline_ms), |text, byte| format!("{text}{byte:02x}"))
}

pub fn read_cursor(cursor: &[u8]) -> Result<Place> {
    let read = || {
        let (due_ms, hex) = str::from_utf8(cursor).ok()?.split_once('-')?;
        let (pairs, []) = hex.as_bytes().as_chunks::<2>() else { return None };
        let byte = |pair: &[u8; 2]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let id = (pairs.len() <= MAX_ID_BYTES)
            .then(|| pairs.iter().map(byte).collect::<Option<_>>())??;
        Some(Place { due_ms: due_ms.parse().ok()?, id })
    };
    match cursor {
        b"0" => Ok(Place::default()),
        _ => read().ok_or_else(|| {
            invalid!("AFTER takes 0 or a cursor that CL.HOLDS gave, not {}", Quoted(cursor))
        }),
    }
}
