//! Stored state that was cut short or changed is an error, never a panic or a free pass.

use super::World;
use super::auditor::{held, limit};
use crate::error::Error;
use crate::format::wire::Sink;
use crate::format::{self, TAG, VERSION};
use crate::key::{Key, Role};
use crate::limit::Count;
use crate::reason::Reason;
use crate::simulation::Ending;
use crate::simulation::testing::NOW;
use crate::time::NS_PER_MS;

/// Each has room left after two takes, so that no refusal can pass for noticing the damage.
const RULES: [&str; 7] = [
    "9/1h lockout=1m",
    "fixed 9/1h",
    "sliding 9/1h",
    "calendar 9/day tz=+08:00",
    "total 9",
    "concurrent 9",
    "9/1h and fixed 9/1d and 5/1h shadow",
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

fn with_two_holds(rule: &str, most_inline: u32) -> World {
    let mut world = World::new(1, NOW).with_most_inline(most_inline);
    for id in [b"a", b"b"] {
        world.pass_ns(5 * NS_PER_MS);
        assert_eq!(
            world.take(&[(&limit(rule), 1)], &held(id, 9_000, 1)).unwrap()[0].reason,
            Reason::Ok
        );
    }
    world
}

#[test]
fn any_flipped_bit_or_cut_in_a_header_is_an_error() {
    for (rule, most_inline) in RULES.into_iter().flat_map(|rule| [(rule, 0), (rule, 16)]) {
        let whole = with_two_holds(rule, most_inline);
        for header in variants(whole.keys[0].header.as_ref().unwrap()) {
            let mut world = whole.clone();
            world.keys[0].header = Some(header);
            assert!(world.take(&[(&limit(rule), 1)], &held(b"c", 9_000, 1)).is_err(), "{rule}");
        }
    }
}

/// A member is read only when its id is. Damage to one must then be an error, unless it has moved
/// the member away from its id: that id is then lost, but no unit comes back for it.
#[test]
fn a_damaged_member_frees_no_unit() {
    super::IS_FORGED.set(true);
    for rule in RULES {
        let (whole, mut errors) = (with_two_holds(rule, 0), 0);
        let used = |world: &mut World| world.look(|keys| Ok(keys[0].counts[0].count.used()));
        for member in &whole.keys[0].members {
            for variant in variants(member).map(Some).chain([None]) {
                let mut world = whole.clone();
                world.keys[0].members.remove(member);
                world.keys[0].members.extend(variant);
                let endings = [b"a", b"b"].map(|id| world.end(id, Ending::Release));
                let released =
                    endings.iter().filter(|said| **said == Ok(Reason::Ok)).count() as u64;
                assert!(member[0] != b'i' || released < 2, "{rule}: a damaged record was believed");
                assert!(used(&mut world).map_or(true, |used| used + released >= 2), "{rule}");
                errors += endings.iter().filter(|said| said.is_err()).count();
            }
        }
        assert!(errors > 200, "{rule}");
    }
}

#[test]
fn a_newer_format_a_newer_section_and_a_missing_member_each_get_their_error() {
    let whole = with_two_holds("total 9", 0);
    let error_after = |change: &dyn Fn(&mut crate::StoredKey)| {
        let mut world = whole.clone();
        change(&mut world.keys[0]);
        world.end(b"a", Ending::Release).unwrap_err()
    };
    let newer_version = error_after(&|key| key.header.as_mut().unwrap()[TAG.len()] = VERSION + 1);
    assert_eq!(newer_version, Error::UnknownVersion(VERSION + 1));
    let newer_section = error_after(&|key| {
        let header = key.header.take().unwrap();
        let mut longer = header[..header.len() - 4].to_vec();
        longer.raw(b"Q?").seal();
        key.header = Some(longer);
    });
    assert_eq!(newer_section, Error::Newer);
    assert_eq!(error_after(&|key| key.members.clear()), Error::Damaged);
}

#[test]
fn a_sealed_state_that_no_command_could_leave_is_not_decoded() {
    let mut twice = Key::default();
    for _ in 0..2 {
        twice.counts.restore(Count::new(&limit("total 5").clauses[0].rule), Role::Enforced);
    }
    let header = format::encode(&twice);
    assert_eq!(
        format::decode(crate::StoredValue::String(&header), &mut Key::default()),
        Err(Error::Damaged)
    );
}
