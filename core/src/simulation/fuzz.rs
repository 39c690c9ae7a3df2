//! What the fuzz targets run. Any bytes may give an error, but none a panic or an endless loop.

use super::world::{inline, with_options};
use super::{Ending, IS_FORGED, World};
use crate::command::COMMANDS;
use crate::command::take::packed::Unpacker;
use crate::command::take::{Mode, TakeOptions};
use crate::error::{Error, Result};
use crate::format::wire::Sink;
use crate::limit::{Limit, Name, Named};
use crate::time::{Time, Wait};
use crate::{Request, StoredKey, execute, policy};

const START: Time = Time(1_800_000_000_000_000_000);

/// An error is one line, whatever went into it.
fn checked<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!error.to_string().contains(['\r', '\n', '\0']))).ok()
}

/// A limit means the same in its canonical spelling and as a policy, and it can be taken from.
pub fn limit_text(text: &[u8]) {
    if let Some(policies) = checked(policy::overlay(policy::Policies::default(), text)) {
        let setting = policy::setting(&policies);
        assert_eq!(
            policy::overlay(policy::Policies::default(), setting.as_bytes()).unwrap().table,
            policies.table
        );
        assert!(
            setting.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"'\\#".contains(&byte))
        );
    }
    if let Ok(policy) = policy::Policy::parse(&Name::parse(b"a").unwrap(), text) {
        assert!(!policy.text.contains(';'));
        assert_eq!(crate::limit::parse(policy.text.as_bytes()).unwrap().limit, Some(policy.limit));
    }
    policy::Message::decode(&tampered(&[text, &[0; 5]].concat(), 0, b't'));
    checked(policy::from_load_arguments(&[text]));
    if let Some(Named { limit: Some(limit), .. }) = checked(crate::limit::parse(text)) {
        assert_eq!(
            crate::limit::parse(limit.to_string().as_bytes()).unwrap().limit.as_ref(),
            Some(&limit)
        );
        let mut world = World::new(1, START);
        if let Some(Ok(factor)) = crate::limit::Factor::parse(b"x0.003") {
            world.take(&[(&factor.applied_to(&limit), 0)], &TakeOptions::of(Mode::Peek)).unwrap();
        }
        with_options("ID a HOLD 1 DETAIL", |cost, options| {
            (0..2).for_each(|_| _ = world.take(&[(&limit, cost)], options).unwrap())
        });
    }
}

/// Every command, on words that spaces separate, and on keys that hold each kind of number.
pub fn arguments(line: &[u8]) {
    Unpacker::new(&[&[1], line].concat()).into_iter().flatten().for_each(drop);
    let arrival = START.0.to_string();
    let values =
        ["0", "-9223372036854775808", "9223372036854775807", &arrival, "18446744073709551615"];
    for command in COMMANDS {
        let keys: &[&[u8]] = if command.syntax.keys == crate::command::syntax::Keys::Counted {
            &[]
        } else {
            &[b"key"]
        };
        let words = [command.syntax.name.to_bytes()].into_iter().chain(keys.iter().copied());
        let words: Vec<_> = words.chain(line.split(|byte| *byte == b' ')).collect();
        let Some(request) = checked(Request::parse(&words, &mut Default::default())) else {
            continue;
        };
        for header in values.iter().map(|value| Some(value.as_bytes().to_vec())).chain([None]) {
            let key = StoredKey { header, ..StoredKey::default() };
            checked(execute(&request, &vec![&key; request.keys.len()], START))
                .map(|(reply, _)| reply.to_value());
        }
    }
}

const LIMITS: [&str; 19] = [
    "calendar 3/minute rollover=7 history=4",
    "calendar unlimited/year from=2024-02-29 history=62",
    "wallet",
    "3/1s and fixed 5/1m lockout=1s and 2/1s shadow",
    "0.5/s,calendar 4/quarter at=13:40;sliding 3/1m warmup=1h",
    "total 2 shadow",
    "fixed 9/1s",
    "3/1s",
    "1/3653d burst=1000000000000000 warmup=1s",
    "1000000000000000/1ms lockout=1ms..1d",
    "fixed 3/1s lockout=1s..3653d",
    "sliding 9/1s slots=2",
    "sliding 1000000000000000/1m shadow",
    "calendar 3/minute",
    "calendar 3/month day=31 tz=Europe/Berlin",
    "total 5",
    "concurrent 3",
    "stock",
    "off",
];
const OPTIONS: [&str; 11] = [
    "COST 0 ID a HOLD 1s AMEND",
    "COST 2 ID a HOLD 1s AMEND",
    "COST 3 ID a HOLD 1s AMEND",
    "COST 1 DETAIL",
    "COST 1000000000000000 FORCE",
    "COST 4 PARTIAL",
    "MAXWAIT 3653d ID a",
    "ID a HOLD 1s",
    "ID b HOLD 10 KEEP 0",
    "COST 2 ID c HOLD 3653d KEEP 3653d",
    "COST 0 ID d KEEP 1",
];

/// Changes a byte and mends the checksum, so that the decoder has to look past it.
fn tampered(sealed: &[u8], at: u8, byte: u8) -> Vec<u8> {
    let mut body = sealed[..sealed.len().saturating_sub(4).max(1)].to_vec();
    let at = usize::from(at) % body.len();
    body[at] = byte;
    body.seal();
    body
}

/// Each three bytes are a call, a move of the clock, or a change to the stored bytes. State that
/// nobody changed must always be read back.
pub fn stored_state(script: &[u8]) {
    static PARSED: std::sync::LazyLock<[Limit; LIMITS.len()]> = std::sync::LazyLock::new(|| {
        LIMITS.map(|text| crate::limit::parse(text.as_bytes()).unwrap().limit.unwrap())
    });
    let mut world = World::new(1, START).with_most_ids(3);
    IS_FORGED.set(false);
    world = world.with_most_inline(script.first().map_or(0, |byte| u32::from(byte % 5)));
    for &[step, first, second] in script.as_chunks().0.iter().take(64) {
        let (id, amount) = ([b'a' + first % 4], 1 << (second % 50));
        let key = &mut world.keys[0];
        let limit = &PARSED[usize::from(first) % LIMITS.len()];
        let outcome = match step % 20 {
            8 => world.end(&id, Ending::Refund([amount / 4][..].into())).map(drop),
            9 => world
                .change(|keys| {
                    keys[0].credit(&inline(limit), second.cast_signed().into(), Some(&id), 300_000)
                })
                .map(drop),
            10 => {
                world.change(|keys| keys[0].set_override(limit.clone(), Wait::Ms(amount % 99_999)))
            }
            11 => world
                .change(|keys| match first % 4 {
                    0 => Ok(keys[0].suspend(Wait::Ms(amount % 99_999))),
                    1 => Ok(keys[0].controls.resume().into()),
                    2 => Ok(keys[0].controls.delete_override().into()),
                    _ => keys[0].reset(),
                })
                .map(drop),
            12 => world.look(|keys| keys[0].info("used")).and_then(|_| world.clean()).map(drop),
            0 => world.end(&id, Ending::Settle([amount - 1][..].into())).map(drop),
            1 => world.end(&id, Ending::Release).map(drop),
            2 => world.end(&id, Ending::RenewMs(1 << (second % 38))).map(drop),
            3 => world.change(|keys| keys[0].set_stock(amount - 1, false)).map(drop),
            4 => world
                .change(|keys| keys[0].add_stock(first.cast_signed().into(), Some(&id)))
                .map(drop),
            5 if first == 0 => {
                world.now.0 -= amount;
                continue;
            }
            5 => {
                world.pass_ns(amount);
                continue;
            }
            6 => {
                key.header = key.header.as_ref().map(|header| tampered(header, first, second));
                IS_FORGED.set(true);
                continue;
            }
            7 => {
                if let Some(member) = key.members.iter().nth(usize::from(step / 20) % 6).cloned() {
                    key.members.remove(&member);
                    key.members.insert(tampered(&member, first, second));
                    IS_FORGED.set(true);
                }
                continue;
            }
            _ => with_options(OPTIONS[usize::from(second) % OPTIONS.len()], |cost, options| {
                world.take(&[(limit, cost)], options).map(drop)
            }),
        };
        assert!(
            IS_FORGED.get() || matches!(outcome, Ok(()) | Err(Error::Invalid(_))),
            "{outcome:?}"
        );
    }
}

#[test]
fn seeded_input_passes_each_target() {
    let words: Vec<_> = LIMITS
        .iter()
        .chain(&OPTIONS)
        .chain(&["1 2 rest"])
        .flat_map(|line| line.split(' '))
        .collect();
    crate::simulation::testing::each_seed(3_000, |random| {
        let line: Vec<_> =
            (0..random.usize(1..5)).map(|_| *random.choice(&words).unwrap()).collect();
        limit_text(line.join(" ").as_bytes());
        arguments(line.join(" ").as_bytes());
        stored_state(&[(); 96].map(|()| random.u8(..)));
    });
}
