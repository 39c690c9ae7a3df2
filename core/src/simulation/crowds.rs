//! Keys with more ids than any call may read.

use super::World;
use super::auditor::{held, limit};
use super::world::{MEMBERS_READ, inline, with_options};
use crate::command::inspect::Question;
use crate::command::take::{Form, Mode, TakeOptions};
use crate::error::Result;
use crate::key::Key;
use crate::key::Place;
use crate::reason::Reason;
use crate::simulation::Ending;
use crate::simulation::testing::NOW;
use crate::time::{NS_PER_MS, Wait};

const IDS: u64 = 6_000;

type Call = Box<dyn Fn(&mut World)>;

/// A key under `rule` whose holds have expired, but for `live` of them.
fn crowd(rule: &str, live: u64, keep_ms: u64) -> World {
    let mut world = World::new(1, NOW);
    if rule == "stock" {
        world.change(|keys| keys[0].set_stock(IDS, false)).unwrap();
    }
    for n in 0..IDS {
        let hold_ms = if n < live { 3_600_000 } else { 1_000 + n % 7 };
        let said =
            world.take(&[(&limit(rule), 1)], &held(&n.to_be_bytes(), hold_ms, keep_ms)).unwrap();
        assert_eq!(said[0].reason, Reason::Ok);
    }
    world.pass_ns(2_000 * NS_PER_MS);
    world
}

/// A call of each kind. Some are errors under some rules, and those must be bounded too.
fn calls(rule: &'static str) -> Vec<Call> {
    let mut calls = Vec::<Call>::new();
    for text in [rule, "total 9", "fixed 9/1h", "concurrent 9", "stock", "off"] {
        for (cost, mode) in
            [(1, Mode::Refuse), (IDS, Mode::Peek), (IDS / 2, Mode::Partial), (IDS, Mode::Force)]
        {
            let terms = TakeOptions { mode, form: Form::Detail, ..held(b"new", 1_000, 0) };
            calls.push(Box::new(move |world| _ = world.take(&[(&limit(text), cost)], &terms)));
        }
    }
    for ending in [
        Ending::Settle([1][..].into()),
        Ending::Release,
        Ending::RenewMs(1),
        Ending::Refund([0][..].into()),
    ] {
        for n in [0, IDS - 1] {
            let ending = ending.clone();
            calls.push(Box::new(move |world| _ = world.end(&n.to_be_bytes(), ending.clone())));
        }
    }
    let others: [fn(&mut Key) -> Result<()>; 9] = [
        |key| key.set_stock(10, false).map(drop),
        |key| key.add_stock(-3_000, Some(b"new")).map(drop),
        |key| key.credit(&inline(&limit("total 9")), -1, None, 300_000).map(drop),
        |key| key.set_override(limit("9/1s"), Wait::Never),
        |key| key.reset().map(drop),
        |key| key.info("used").map(drop),
        |key| Question::Id(b"new").answer_from(key, Wait::Never).map(drop),
        |key| {
            Question::Page { from: Place::default(), count: 100 }
                .answer_from(key, Wait::Never)
                .map(drop)
        },
        |key| key.holds().clean_slice(),
    ];
    calls.extend(others.map(|work| {
        Box::new(move |world: &mut World| _ = world.change(|keys| work(&mut keys[0]))) as _
    }));
    calls
}

#[test]
fn no_call_reads_more_than_a_bounded_number_of_members() {
    for rule in ["stock", "total 6000", "concurrent 6000", "fixed 6000/1d"] {
        for (live, keep_ms) in
            [(0, 60_000), (150, 0), (IDS / 2, 60_000), (IDS / 2, 0), (IDS - 150, 0)]
        {
            let world = crowd(rule, live, keep_ms);
            for (number, call) in calls(rule).iter().enumerate() {
                let mut world = world.clone();
                MEMBERS_READ.set(0);
                call(&mut world);
                let read = MEMBERS_READ.get();
                assert!(
                    read <= 1_200,
                    "call {number} read {read} members of {rule} with {live} live"
                );
            }
        }
    }
}

#[test]
fn a_backlog_makes_a_take_busy_and_never_wrong_until_the_background_has_cleared_it() {
    let (mut world, stock) = (crowd("stock", IDS / 2, 1_000), limit("stock"));
    let take = |world: &mut World, cost| {
        world.take(&[(&stock, cost)], &TakeOptions::of(Mode::Refuse)).unwrap()[0].reason
    };
    assert_eq!(
        [50, IDS / 2 - 50, IDS].map(|cost| take(&mut world, cost)),
        [Reason::Ok, Reason::Busy, Reason::Limited]
    );
    let mut steps = 0;
    loop {
        let shown = world.look(|keys| keys[0].info("held").map(|_| keys[0].levels())).unwrap();
        let told =
            world.change(|keys| keys[0].add_stock(0, None).map(|_| keys[0].levels())).unwrap();
        assert_eq!((shown, told.available + told.held + told.sold), (told, IDS));
        if !world.clean().unwrap() {
            assert_eq!((told.available, told.held), (IDS / 2 - 50, IDS / 2));
            break;
        }
        steps += 1;
    }
    assert!(steps > 50);
    assert_eq!(take(&mut world, IDS / 2 - 50), Reason::Ok);
    world.pass_ns(7_200_000 * NS_PER_MS);
    assert!(world.clean().unwrap() && world.keys[0].members.is_empty());
    assert_eq!([IDS / 2, 1].map(|cost| take(&mut world, cost)), [Reason::Ok, Reason::Limited]);
}

#[test]
fn a_key_near_the_bound_does_not_change_its_form_with_every_call() {
    let (mut world, total) = (World::new(1, NOW), limit("total 999"));
    let mut is_set = Vec::new();
    for n in 0..17 {
        world.take(&[(&total, 1)], &held(&[n], 1_000, 0)).unwrap();
        is_set.push(!world.keys[0].members.is_empty());
    }
    for n in 0..17 {
        world.end(&[n], Ending::Release).unwrap();
        is_set.push(!world.keys[0].members.is_empty());
    }
    assert_eq!(is_set, [vec![false; 16], vec![true; 13], vec![false; 5]].concat());
}

#[test]
fn the_keys_of_one_call_share_its_bound() {
    let (mut one, total) = (World::new(1, NOW), limit("total 999"));
    for n in 0..900u16 {
        one.take(
            &[(&total, 1)],
            &held(&n.to_be_bytes(), if n == 0 { 9_000 } else { 1_000 }, 9_000),
        )
        .unwrap();
    }
    one.take(&[(&total, 1)], &held(b"late", 9_000, 0)).unwrap();
    let mut many = World { keys: vec![one.keys[0].clone(); 100], ..one };
    many.pass_ns(2_000 * NS_PER_MS);
    MEMBERS_READ.set(0);
    let said = many.take(&[(&total, 990); 100], &TakeOptions::of(Mode::Peek)).unwrap();
    assert!(said.iter().all(|one| one.reason == Reason::Ok));
    assert!(MEMBERS_READ.get() < 100 * 100, "{}", MEMBERS_READ.get());
}

#[test]
fn a_call_on_a_thousand_keys_cleans_up_no_more_than_one_on_a_few() {
    let (mut one, total) = (World::new(1, NOW), limit("total 999"));
    for n in 0..300u16 {
        let hold_ms = if n % 2 == 0 { 1_000 } else { 9_000 };
        one.take(&[(&total, 1)], &held(&n.to_be_bytes(), hold_ms, 9_000)).unwrap();
    }
    let mut many = World { keys: vec![one.keys[0].clone(); 1_000], ..one };
    many.pass_ns(2_000 * NS_PER_MS);
    for (cost, reason) in [(1, Reason::Ok), (800, Reason::Busy)] {
        MEMBERS_READ.set(0);
        let said = many.take(&[(&total, cost); 1_000], &TakeOptions::of(Mode::Refuse)).unwrap();
        assert_eq!(said[999].reason, reason);
        assert!(MEMBERS_READ.get() < 9_000, "{}", MEMBERS_READ.get());
    }
}

#[test]
fn orders_and_deliveries_give_way_in_a_full_key_once_their_five_minutes_are_over() {
    for most_inline in [0, 16] {
        let mut world = World::new(1, NOW).with_most_ids(4).with_most_inline(most_inline);
        let order = |world: &mut World, options: &str| {
            let said = with_options(options, |_, it| world.take(&[(&limit("stock"), 1)], it));
            said.map(|said| (said[0].reason, said[0].wait)).unwrap()
        };
        world.change(|keys| keys[0].set_stock(99, false)).unwrap();
        world.change(|keys| keys[0].add_stock(1, Some(b"van"))).unwrap();
        order(&mut world, "ID chosen KEEP 3d");
        order(&mut world, "ID first");
        world.pass_ns(200_000 * NS_PER_MS);
        order(&mut world, "ID second");
        assert_eq!(order(&mut world, "ID third"), (Reason::Busy, Wait::Ms(100_000)));
        world.pass_ns(100_000 * NS_PER_MS);
        for (id, reason) in [("third", Reason::Ok), ("fourth", Reason::Ok), ("fifth", Reason::Busy)]
        {
            assert_eq!(order(&mut world, &format!("ID {id}")).0, reason, "{id}");
        }
        for id in ["chosen", "second"] {
            assert_eq!(order(&mut world, &format!("ID {id}")).0, Reason::Replayed);
        }
    }
}
