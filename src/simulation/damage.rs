//! Stored state that was cut short or changed is an error, never a panic or a free pass.

use super::World;
use super::auditor::limit;
use crate::error::Error;
use crate::limiter::{Mode, Terms, Ticket};
use crate::store::format::{TAG, VERSION};
use crate::testing::NOW;

const RULES: [&str; 6] = [
    "2/1h lockout=1m",
    "fixed 2/1h",
    "sliding 2/1h",
    "calendar 2/day tz=+08:00",
    "total 2",
    "concurrent 2",
];

fn variants(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flipped = (0..bytes.len() * 8).map(|bit| {
        let mut bytes = bytes.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    flipped
        .chain((0..bytes.len()).map(|len| bytes[..len].to_vec()))
        .chain([[bytes, b"\0"].concat()])
}

#[test]
fn no_flipped_bit_and_no_cut_opens_a_spent_limit() {
    let terms = |id| Terms {
        mode: Mode::Refuse,
        ticket: Some(Ticket { id, hold_ms: Some(9_000), keep_ms: 1 }),
    };
    for limit in RULES.map(limit) {
        let mut spent = World::new(1, NOW);
        for id in [b"a", b"b"] {
            spent.pass_ns(5_000_000);
            spent.take(&[(&limit, 1)], &terms(id)).unwrap();
        }
        for header in variants(spent.keys[0].header.as_ref().unwrap()) {
            let mut world = spent.clone();
            world.keys[0].header = Some(header);
            assert!(world.take(&[(&limit, 1)], &terms(b"c")).is_err(), "{limit}");
        }
        for member in &spent.keys[0].members {
            for variant in variants(member).map(Some).chain([None]) {
                let mut world = spent.clone();
                world.keys[0].members.remove(member);
                world.keys[0].members.extend(variant);
                for id in [b"a", b"b", b"c"] {
                    let answer = world.take(&[(&limit, 1)], &terms(id));
                    assert!(
                        answer.map_or(true, |said| said[0].reason != crate::reason::Reason::Ok),
                        "{limit}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_newer_format_and_a_missing_member_each_get_their_error() {
    let ticket = Some(Ticket { id: b"a", hold_ms: None, keep_ms: 9_000 });
    let (mut world, limit) = (World::new(1, NOW), limit("total 2"));
    let take =
        |world: &mut World| world.take(&[(&limit, 1)], &Terms { mode: Mode::Refuse, ticket });
    take(&mut world).unwrap();
    let mut newer = world.clone();
    newer.keys[0].header.as_mut().unwrap()[TAG.len()] = VERSION + 1;
    assert_eq!(take(&mut newer), Err(Error::UnknownVersion(VERSION + 1)));
    world.keys[0].members.clear();
    assert_eq!(take(&mut world), Err(Error::Damaged));
}
