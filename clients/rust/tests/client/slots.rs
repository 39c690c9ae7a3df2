//! One call on keys in several slots.

use crate::relay::Relay;
use crate::servers::{Cluster, Launch, calls};
use crate::support::{LONG, await_waiting, ms, patient, until, without_module};
use futures_util::future::try_join_all;
use weir_client::{Charge, Error, OnError, Reason, Weir};

/// One node with every slot, behind a proxy that shows it as a lone server.
fn hidden_shards(launch: impl Fn() -> Launch) -> (Cluster, Relay) {
    let cluster = Cluster::start_with(1, 0, launch);
    let relay = Relay::start(&cluster.nodes[0]);
    relay.hide_cluster();
    (cluster, relay)
}

async fn left(weir: &Weir, key: &str, limit: &str) -> u64 {
    weir.peek(key, limit).await.unwrap().remaining.unwrap()
}

#[tokio::test]
async fn a_spent_caller_takes_nothing_from_the_site() {
    let cluster = Cluster::start(3, 0);
    let weir = patient(cluster.url()).build().unwrap();
    // The site's slot lies between those of the two callers.
    for (caller, site) in [("b", "c"), ("a", "{c}2")] {
        let charges = [Charge::new(site, "20/h"), Charge::new(caller, "fixed 3/h")];
        for _ in 0..3 {
            assert!(weir.take_all(&charges).await.unwrap().allowed);
        }
        let takes_before = calls(&cluster.nodes[1], "cl.take");
        let flood = (0..200).map(|_| weir.take_all(&charges).into_future());
        assert!(try_join_all(flood).await.unwrap().iter().all(|take| !take.allowed));
        assert!(!weir.take_all(&charges).block(ms(500)).await.unwrap().allowed);
        assert!(matches!(weir.hold_all(&charges).await, Err(Error::Refused(_))));
        assert_eq!(calls(&cluster.nodes[1], "cl.take"), takes_before);
        assert_eq!(left(&weir, site, "20/h").await, 17);
    }
    let refusals = cluster.nodes[0].client().info("weir", "weir_refused");
    assert_eq!(refusals, "202", "the statistics have each refusal");
}

#[tokio::test]
async fn callers_who_race_for_the_last_units_leave_the_others_uncharged() {
    let cluster = Cluster::start(3, 0);
    let weir = patient(cluster.url()).build().unwrap();
    weir.set_stock("{b}seats", 1_000).await.unwrap();
    for (plenty, limit, has_id) in [
        ("{b}site", "1000/d", false),
        ("{b}seats", "stock", false),
        ("{b}quota", "total 1000", true),
    ] {
        let (scarce, ids) =
            (format!("{{a}}{plenty}"), Vec::from_iter((0..50).map(|id| id.to_string())));
        let charges = [Charge::new(plenty, limit), Charge::new(&scarce, "total 5")];
        let take =
            |id| if has_id { weir.take_all(&charges).id(id) } else { weir.take_all(&charges) };
        let first = try_join_all(ids.iter().map(|id| take(id).into_future())).await.unwrap();
        assert_eq!(first.iter().filter(|take| take.allowed).count(), 5);
        assert_eq!(left(&weir, plenty, limit).await, 995, "{limit}");
        if has_id {
            // A refused call whose units went back must not pass for a repeat.
            weir.reset(&scarce).await.unwrap();
            for (id, first) in ids.iter().zip(first) {
                let wanted = if first.allowed { Reason::Replayed } else { Reason::Released };
                assert_eq!(take(id).await.unwrap().reason, wanted);
            }
        }
    }
}

#[tokio::test]
async fn any_number_of_slots_takes_two_rounds_of_trips() {
    let (_cluster, relay) = hidden_shards(Launch::weir);
    let weir = patient(&relay.url).build().unwrap();
    let keys: Vec<_> = (0..12).map(|key| format!("key:{key}")).collect();
    let charges: Vec<_> = keys.iter().map(|key| Charge::new(key, "9/h")).collect();
    assert!(weir.take_all(&charges).await.unwrap().allowed);
    let writes = relay.writes();
    assert_eq!(weir.take_all(&charges).await.unwrap().remaining, Some(7));
    // Each round is one write on each of the client's three connections.
    assert!(relay.writes() - writes <= 6, "{} writes", relay.writes() - writes);
}

#[tokio::test]
async fn a_proxy_that_hides_its_shards_serves_two_keys() {
    for has_module in [true, false] {
        let (_cluster, relay) =
            hidden_shards(if has_module { Launch::weir } else { Launch::managed });
        let builder = if has_module { patient(&relay.url) } else { without_module(&relay.url) };
        let (weir, charges) =
            (builder.build().unwrap(), ["a", "b"].map(|key| Charge::new(key, "2/h")));
        weir.hold_all(&charges).await.unwrap().finish().await.unwrap();
        assert!(weir.take_all(&charges).await.unwrap().allowed);
        assert!(!weir.take_all(&charges).await.unwrap().allowed);
    }
}

#[tokio::test]
async fn lost_replies_give_what_on_error_says_and_never_a_mistake() {
    let (_cluster, relay) = hidden_shards(Launch::weir);
    let weir = patient(&relay.url).on_error(OnError::Allow).build().unwrap();
    let charges = ["a", "b"].map(|key| Charge::new(key, "total 1000"));
    let mut degraded = 0;
    for round in 0..40 {
        let writes = relay.writes();
        let lose_one = async {
            while relay.writes() < writes + round % 3 {
                tokio::task::yield_now().await;
            }
            relay.lose_replies(1);
        };
        let (decision, ()) = tokio::join!(weir.take_all(&charges), lose_one);
        let decision = decision.unwrap();
        assert!(decision.allowed);
        degraded += u64::from(decision.degraded);
    }
    relay.lose_replies(0);
    assert!(degraded > 0);
    for key in ["a", "b"] {
        assert!((960..=960 + degraded).contains(&left(&weir, key, "total 1000").await));
    }
}

#[tokio::test]
async fn a_settle_sells_nothing_once_the_hold_has_expired_in_one_slot() {
    let cluster = Cluster::start(3, 0);
    let weir = patient(cluster.url()).build().unwrap();
    weir.set_stock("b", 5).await.unwrap();
    weir.set_stock("a", 5).await.unwrap();
    let charges =
        [Charge::new("b", "stock"), Charge::new("c", "total 5"), Charge::new("a", "stock")];
    for (cart, lapsing) in [("first", &["a"][..]), ("second", &["c", "a"])] {
        assert!(weir.take_all(&charges).id(cart).hold(LONG * 10).await.unwrap().allowed);
        assert!(weir.renew(lapsing, cart, ms(1)).await.unwrap().allowed);
        until("it has expired", async || (weir.stock("a").await.unwrap().held == 0).then_some(()))
            .await;
        let outcome = weir.settle(&["b", "c", "a"], cart, &[1, 1, 1]).await.unwrap();
        assert_eq!((outcome.reason, outcome.is_partial), (Reason::Expired, false));
        assert!(weir.release(&["b", "c", "a"], cart).await.unwrap().allowed);
        assert_eq!(
            (weir.stock("b").await.unwrap().sold, left(&weir, "c", "total 5").await),
            (0, 5)
        );
    }
}

#[tokio::test]
async fn a_waiting_take_that_ends_in_an_error_sells_nothing() {
    let cluster = Cluster::start(3, 0);
    let weir = patient(cluster.url()).build().unwrap();
    let hasty = Weir::builder(cluster.url()).timeout(ms(500)).build().unwrap();
    weir.set_stock("b", 1).await.unwrap();
    weir.suspend_forever("a").await.unwrap();
    let charges = [Charge::new("b", "stock"), Charge::new("a", "total 1")];
    let (mut seats, other) = (cluster.owner_of("b").client(), cluster.owner_of("a"));
    // The stock is held by now. Its settle times out, and runs once the pause is over.
    let (sale, ()) = tokio::join!(hasty.take_all(&charges).block(LONG).into_future(), async {
        await_waiting(other, 1).await;
        seats.ok("CLIENT PAUSE 60000 WRITE");
        weir.resume("a").await.unwrap();
    });
    assert!(matches!(sale, Err(Error::Unavailable(_))), "{sale:?}");
    seats.ok("CLIENT UNPAUSE");
    until("both keys have their unit back", async || {
        let units = [left(&weir, "b", "stock").await, left(&weir, "a", "total 1").await];
        (units == [1, 1]).then_some(())
    })
    .await;
}
