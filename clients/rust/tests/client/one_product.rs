//! The module, `memory://` and a server without the module give the same replies to the same calls.

use crate::servers::{Launch, assert_same_contents, contents};
use crate::support::{ms, patient, without_module};
use fastrand::Rng;
use std::collections::BTreeSet;
use weir_client::{Charge, TestClock, Weir};

const LIMITS: [&str; 9] = [
    "5/s burst=8",
    "fixed 6/2s and 20/m",
    "sliding 7/3s lockout=2s..8s",
    "calendar 9/minute",
    "total 30",
    "concurrent 3",
    "stock",
    "@plan 4/s and 2/s shadow",
    "off",
];

/// Makes the call that `seed` picks, and gives its result as text. With `has_many_ids`, most calls
/// are on two keys that become sorted sets and strings by turns.
async fn call(weir: &Weir, seed: u64, has_many_ids: bool) -> String {
    let mut dice = Rng::with_seed(seed);
    let places = if has_many_ids { 3..5 } else { 0..LIMITS.len() };
    let [place, other] = [(); 2].map(|()| dice.usize(places.clone()));
    let (key, other_key) = (format!("key{place}"), format!("key{other}"));
    let limit = LIMITS[if dice.u8(..20) == 0 { other } else { place }];
    let (ids, costs) = if has_many_ids { (90, 2) } else { (6, 5) };
    let (id, cost) = (format!("id{}", dice.u8(..ids)), dice.u64(0..costs));
    let time = ms(dice.u64(1..4_000));
    let (take, second) =
        (weir.take(&key, limit).cost(cost), Charge::new(&other_key, LIMITS[other]));
    let (first, counter) = (Charge::new(&key, limit).cost(cost), format!("count{}", place % 2));
    macro_rules! text {
        ($call:expr) => {
            format!("{:?}", $call.await)
        };
    }
    // CL.INFO counts a sorted set's ids until they are cleaned up, which each store does in its time.
    match dice.u8(if has_many_ids { 7..20 } else { 0..32 }) {
        0..4 => text!(take.detail()),
        4 => text!(take.partial()),
        5 => text!(take.force()),
        6 => text!(take.book(time)),
        7 => text!(take.id(&id).keep(time)),
        8..11 => text!(take.id(&id).hold(time).keep(time)),
        11 => text!(take.id(&id).hold(time).keep(time).amend()),
        12 => text!(weir.peek(&key, limit).cost(cost).detail()),
        13 => text!(weir.take_all(&[first, second]).id(&id).hold(time).keep(time)),
        14 => text!(weir.take_all(&[first, second.rest()])),
        15 => text!(weir.settle(&[&key], &id, &[cost])),
        16 => text!(weir.release(&[&key, &other_key], &id)),
        17 => text!(weir.renew(&[&key], &id, time)),
        18 => text!(weir.refund(&[&key], &id, &[0])),
        19 => text!(weir.holds(&key, None, 10)),
        20 => text!(weir.info(if cost < 4 { &key } else { &counter })),
        21 => text!(weir.add_stock("key6", cost as i64, None)),
        22 => text!(weir.create_stock("key6", 10)),
        23 => text!(weir.throttle("cell", 3, 2, 1, cost as i64 - 1)),
        24 => text!(weir.incr(&counter, cost).bound(9).ttl(time)),
        25 => text!(weir.decr(&counter, cost)),
        26 => text!(weir.incr_all(&[("count0", 1, Some(9)), ("count1", -1, Some(0))], false, None)),
        27 => text!(weir.suspend(&key, Some(time))),
        28 => text!(weir.set_override(&key, "fixed 3/s", Some(time))),
        29 => text!(weir.credit(&key, limit, cost as i64, None)),
        30 if cost < 3 => text!(weir.reset(&key)),
        30 => text!(weir.delete(&key)),
        _ if cost < 3 => text!(weir.share("plan", "fixed 2/s")),
        _ => text!(weir.unshare("plan")),
    }
}

#[tokio::test]
async fn seeded_traffic_gets_the_same_replies_and_leaves_the_same_bytes() {
    let (reasons, _) = compare(false).await;
    assert!(reasons.len() >= 14, "the traffic met only {reasons:?}");
}

#[tokio::test]
async fn so_does_traffic_with_many_ids_from_two_processes() {
    let (_, changes_of_type) = compare(true).await;
    assert!(changes_of_type >= 2, "a set became a string again {changes_of_type} times");
}

/// Returns the reasons that the calls met, and how often one key ceased to be a sorted set.
async fn compare(has_many_ids: bool) -> (BTreeSet<String>, u32) {
    let [with, without] =
        [Launch::weir(), Launch::managed()].map(|it| it.with_stopped_clock().start());
    let (clock, module) = (TestClock::default(), patient(with.url()).build().unwrap());
    let memory = Weir::builder("memory://").clock(clock.clone()).build().unwrap();
    let plain =
        [(); 2].map(|()| without_module(without.url()).clock(clock.clone()).build().unwrap());
    let (mut kind, mut changes_of_type) = (String::new(), 0);
    let (mut dice, mut now_ms, mut reasons) = (Rng::with_seed(7), 0, BTreeSet::new());
    let mut servers = [&with, &without].map(|server| (server, server.client()));
    for step in 1..=1_500 {
        if step % 5 == 0 {
            let is_rush = has_many_ids && step % 500 < 350;
            let pause_ms = dice.u64(
                ..if is_rush {
                    80
                } else if has_many_ids {
                    4_000
                } else {
                    600
                },
            );
            now_ms += pause_ms as i64;
            clock.advance(ms(pause_ms));
            for (server, client) in &mut servers {
                server.set_clock_and_wait(now_ms, client);
            }
        }
        let seed = dice.u64(..);
        let plain = &plain[usize::from(has_many_ids && dice.bool())];
        let wanted = call(&module, seed, has_many_ids).await;
        assert_eq!(call(&memory, seed, has_many_ids).await, wanted, "in memory, step {step}");
        assert_eq!(
            call(plain, seed, has_many_ids).await,
            wanted,
            "without the module, step {step}"
        );
        let new_kind = servers[1].1.ok("TYPE key4").to_string();
        changes_of_type +=
            u32::from(std::mem::replace(&mut kind, new_kind) == "zset" && kind != "zset");
        let reason =
            wanted.split_once("reason: ").and_then(|(_, rest)| rest.split([',', ' ']).next());
        reasons.extend(reason.map(str::to_owned));
        // The module also cleans a sorted set in the background, and so has forgotten more.
        if step % 250 == 0 && !has_many_ids {
            assert_same_contents(&mut without.client(), &contents(&mut with.client()));
        }
    }
    (reasons, changes_of_type)
}

/// Only the module cleans up in the background, so no reply may depend on that having happened.
#[tokio::test]
async fn a_total_that_comes_back_into_force_is_without_the_holds_that_have_expired() {
    let clock = TestClock::default();
    let weir = Weir::builder("memory://").clock(clock.clone()).build().unwrap();
    for number in 0..60 {
        let (id, time) = (format!("id{number}"), ms(if number < 5 { 1_000 } else { 60_000 }));
        assert!(weir.take("k", "total 100").id(&id).hold(time).await.unwrap().allowed);
    }
    assert!(weir.take("k", "fixed 100/1h").await.unwrap().allowed);
    clock.advance(ms(2_000));
    assert_eq!(weir.peek("k", "total 100").cost(0).await.unwrap().remaining, Some(44));
}
