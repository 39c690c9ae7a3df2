//! Turns that are booked and released in any order.

use super::World;
use super::auditor::{held, limit};
use crate::command::take::{Mode, TakeOptions};
use crate::simulation::Ending;
use crate::simulation::testing::{NOW, each_seed};
use crate::time::{NS_PER_MS, Wait};

#[test]
fn no_release_gives_two_callers_one_turn_and_the_latest_frees_its_own() {
    let limit = limit("1/1s");
    each_seed(500, |random| {
        let mut world = World::new(1, NOW).with_most_inline(random.choice([0, 16]).unwrap());
        // Each id that has not been released, with its turn.
        let mut turns = Vec::<([u8; 1], u64)>::new();
        for step in 0..120 {
            world.pass_ns(random.choice([0, 0, 250, 1_000]).unwrap() * NS_PER_MS);
            let (id, now_ms) = ([step], world.now.ms());
            if random.u8(..5) < 2 && !turns.is_empty() {
                let place =
                    if random.bool() { turns.len() - 1 } else { random.usize(..turns.len()) };
                let (id, turn_ms) = turns.remove(place);
                world.end(&id, Ending::Release).unwrap();
                let next =
                    world.take(&[(&limit, 1)], &TakeOptions::of(Mode::Peek)).unwrap()[0].wait;
                let was_latest = place == turns.len() && turn_ms > now_ms;
                assert!(!was_latest || next <= Wait::Ms(turn_ms - now_ms), "the turn stayed taken");
                continue;
            }
            let terms = TakeOptions { mode: Mode::MaxWaitMs(3_600_000), ..held(&id, 3_600_000, 0) };
            let turn_ms = world.take(&[(&limit, 1)], &terms).unwrap()[0].wait.ends_ms(world.now);
            assert!(
                turns.iter().all(|(_, other_ms)| other_ms + 1_000 <= turn_ms),
                "{turn_ms} {turns:?}"
            );
            turns.push((id, turn_ms));
        }
    });
}
