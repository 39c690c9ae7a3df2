//! Without the module: calls and processes that compete for a key.

use crate::relay::Relay;
use crate::servers::{Launch, calls};
use crate::support::{ms, until, without_module};
use futures_util::future::try_join_all;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use tokio::task::JoinSet;
use weir_client::{Charge, Weir};

const PLENTY: &str = "total 1000000000";

async fn take_beside_site(weir: &Weir, caller: &str) -> weir_client::Result<()> {
    let decision =
        weir.take_all(&[Charge::new(caller, PLENTY), Charge::new("site", PLENTY)]).await?;
    assert!(decision.allowed && !decision.degraded);
    Ok(())
}

async fn used(weir: &Weir, key: &str) -> u64 {
    1_000_000_000 - weir.peek(key, PLENTY).await.unwrap().remaining.unwrap()
}

#[tokio::test]
async fn calls_that_share_any_key_share_one_write() {
    let server = Launch::managed().start();
    let weir = without_module(server.url()).build().unwrap();
    take_beside_site(&weir, "first").await.unwrap();
    server.client().ok("CONFIG RESETSTAT");
    let callers: Vec<_> = (0..200).map(|caller| format!("caller:{caller}")).collect();
    try_join_all(callers.iter().map(|caller| take_beside_site(&weir, caller))).await.unwrap();
    assert_eq!((calls(&server, "evalsha"), calls(&server, "set")), (1, 201));

    // The last call joins two lines that had nothing in common.
    let pairs =
        [["a", "b"], ["c", "d"], ["b", "c"]].map(|keys| keys.map(|key| Charge::new(key, PLENTY)));
    try_join_all(pairs.iter().map(|pair| weir.take_all(pair).into_future())).await.unwrap();
    assert_eq!((calls(&server, "evalsha"), calls(&server, "set")), (2, 205));
    assert_eq!([used(&weir, "site").await, used(&weir, "b").await], [201, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn four_busy_writers_on_a_shared_key_get_no_error_and_lose_no_count() {
    let server = Launch::managed().start();
    let writers = [(); 4].map(|()| without_module(server.url()).build().unwrap());
    let callers =
        writers.iter().cycle().take(256).cloned().enumerate().map(|(caller, weir)| async move {
            for _ in 0..20 {
                take_beside_site(&weir, &format!("caller:{}", caller / 2)).await.unwrap();
            }
        });
    callers.collect::<JoinSet<()>>().join_all().await;
    assert_eq!([used(&writers[0], "site").await, used(&writers[0], "caller:7").await], [5_120, 40]);
    server.client().await_reply("EXISTS weir:turns", "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_distant_process_gets_its_turn_beside_a_near_one() {
    let server = Launch::managed().start();
    let (relay, near) = (Relay::start(&server), without_module(server.url()).build().unwrap());
    let (far, is_over) =
        (without_module(&relay.url).build().unwrap(), Arc::new(AtomicBool::new(false)));
    take_beside_site(&far, "far").await.unwrap();
    relay.delay_by(ms(10));
    let near_caller = tokio::spawn({
        let (near, is_over) = (near.clone(), is_over.clone());
        async move {
            while !is_over.load(SeqCst) {
                take_beside_site(&near, "near").await.unwrap();
            }
        }
    });
    until("the near one is busy", async || (used(&near, "near").await > 10).then_some(())).await;
    let (trips_before, near_before) = (relay.writes(), used(&near, "near").await);
    for _ in 0..30 {
        take_beside_site(&far, "far").await.unwrap();
    }
    let (trips, near_grants) =
        (relay.writes() - trips_before, used(&near, "near").await - near_before);
    is_over.store(true, SeqCst);
    near_caller.await.unwrap();
    assert!(trips <= 30 * 5 && near_grants >= 30, "{trips} trips, {near_grants} grants nearby");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_process_that_dies_in_its_turn_holds_the_others_up_only_for_its_lease() {
    let server = Launch::managed().start();
    let (weir, mut admin) = (without_module(server.url()).build().unwrap(), server.client());
    let claim = "redis.call('SET', KEYS[1], cmsgpack.pack({{1, 200, {site = true}}}), 'PX', 5000)";
    admin.run_words(&["EVAL", claim, "1", "weir:turns"]);
    assert!(weir.take("other", PLENTY).await.unwrap().allowed);
    take_beside_site(&weir, "caller").await.unwrap();
    assert!(calls(&server, "evalsha") > 2, "it has waited");

    admin.ok("SET weir:turns nonsense PX 5000");
    take_beside_site(&weir, "caller").await.unwrap();
}

#[tokio::test]
async fn a_call_that_waits_for_its_turn_holds_up_no_call_on_another_key() {
    let server = Launch::managed().start();
    let (weir, mut admin) = (without_module(server.url()).build().unwrap(), server.client());
    assert!(weir.take("warm-up", PLENTY).await.unwrap().allowed);
    let claim = "redis.call('SET', KEYS[1], cmsgpack.pack({{1, 4000, {site = true}}}), 'PX', 5000)";
    admin.run_words(&["EVAL", claim, "1", "weir:turns"]);

    let beside = async {
        assert!(weir.take("other", PLENTY).await.unwrap().allowed);
        // The claim is still there, and only this ends it early.
        admin.script("EXISTS site => 0\nDEL weir:turns => 1");
    };
    let (site, ()) = tokio::join!(weir.take("site", PLENTY), beside);
    assert_eq!(site.unwrap().remaining, Some(999_999_999));
}
