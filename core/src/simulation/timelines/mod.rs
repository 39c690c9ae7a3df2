//! Worked cases on one key. Each row is a time in milliseconds, a call and its reply.

mod changes;
mod clean_up;
mod controls;
mod holds;
mod rules;
mod stock;

use super::World;
use super::auditor::limit;
use super::world::inline;
use super::world::with_options;
use crate::command::take::Decision;
use crate::error::Result;
use crate::key::Key;
use crate::reason::Reason;
use crate::simulation::Ending;
use crate::simulation::testing::{NOW, after_ms};
use crate::time::Wait;

/// The calls and their replies:
///
/// - `limit | options`: remaining, wait_ms, reset_ms and reason
/// - `settle id n`, `refund id n`, `release id` and `renew id ms`: the reason
/// - `set n`, `add n` and `add n id`: the stock available, held and sold, and the reason
/// - `credit n limit`: the limit, what remains and the reason
/// - `suspend ms`, `resume`, `reset`, `override ms limit` and `expire ms`: nothing
/// - `ttl`, and `ids` for how many the key stores
fn call(world: &mut World, line: &str) -> Result<String> {
    let mut end = |id: &str, ending| Ok(world.end(id.as_bytes(), ending)?.name().to_owned());
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["settle", id, actual] => end(id, Ending::Settle([actual.parse().unwrap()][..].into())),
        ["refund", id, actual] => end(id, Ending::Refund([actual.parse().unwrap()][..].into())),
        ["release", id] => end(id, Ending::Release),
        ["renew", id, ms] => end(id, Ending::RenewMs(ms.parse().unwrap())),
        ["set", n] => restock(world, |key| key.set_stock(n.parse().unwrap(), false)),
        ["add", n, ref id @ ..] => restock(world, |key| {
            key.add_stock(n.parse().unwrap(), id.first().map(|id| id.as_bytes()))
        }),
        ["ttl"] => Ok(format!("{:?}", world.keys[0].expires_ms.map(|at| at - world.now.ms()))),
        ["ids"] => world.look(|keys| Ok(keys[0].ids.summary().ids.to_string())),
        ["credit", n, ref text @ ..] => {
            let asked = inline(&limit(&text.join(" ")));
            let said =
                world.change(|keys| keys[0].credit(&asked, n.parse().unwrap(), None, 300_000))?;
            let crate::Value::List(said) = said else { unreachable!() };
            Ok(format!("{} {} {}", said[1], said[2], said[3]))
        }
        ["suspend", ms] => control(world, |key| Ok(key.suspend(Wait::Ms(ms.parse().unwrap())))),
        ["resume"] => control(world, |key| Ok(key.controls.resume())),
        ["reset"] => control(world, |key| key.reset()),
        ["override", ms, ref text @ ..] => control(world, |key| {
            key.set_override(limit(&text.join(" ")), Wait::Ms(ms.parse().unwrap()))
        }),
        ["expire", ms] => {
            world.keys[0].expires_ms = Some(world.now.ms() + ms.parse::<u64>().unwrap());
            Ok(String::new())
        }
        _ => {
            let (text, options) = line.split_once(" | ").unwrap_or((line, ""));
            let Decision { reason, units, wait, reset, .. } =
                with_options(options, |cost, options| {
                    world.take(&[(&limit(text), cost)], options)
                })?[0];
            let remaining = units.unwrap_or_default().1;
            Ok(format!("{remaining} {} {} {}", wait.as_reply(), reset.as_reply(), reason.name()))
        }
    }
}

fn control<T>(world: &mut World, work: impl FnOnce(&mut Key) -> Result<T>) -> Result<String> {
    world.change(|keys| work(&mut keys[0])).map(|_| String::new())
}

fn restock(world: &mut World, work: impl FnOnce(&mut Key) -> Result<Reason>) -> Result<String> {
    let (reason, levels) = world.change(|keys| Ok((work(&mut keys[0])?, keys[0].levels())))?;
    Ok(format!("{} {} {} {}", levels.available, levels.held, levels.sold, reason.name()))
}

/// A reply of `error: words` expects an error that has those words.
fn play(world: &mut World, timeline: &[(u64, &str, &str)]) {
    for (at_ms, line, expected) in timeline {
        world.pass_ns(after_ms(*at_ms).0 - world.now.0);
        match (call(world, line), expected.strip_prefix("error: ")) {
            (Err(error), Some(words)) if error.to_string().contains(words) => {}
            (reply, _) => assert_eq!(reply.as_deref(), Ok(*expected), "{line} at {at_ms} ms"),
        }
    }
}

/// Plays a timeline on a missing key with its ids in each form, and returns what it leaves.
fn check(timeline: &[(u64, &str, &str)]) -> World {
    for most_inline in [0, 1] {
        play(&mut World::new(1, NOW).with_most_inline(most_inline), timeline);
    }
    let mut world = World::new(1, NOW);
    play(&mut world, timeline);
    world
}
