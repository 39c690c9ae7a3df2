//! Holds that change, costs that spill over to the next key, and the caller who crosses a share.

use crate::servers::Cluster;
use crate::support::{LONG, await_used, lone, patient, used};
use tokio::task::JoinSet;
use weir_client::{Charge, Cost, Decision, Error, Info, OnError, Reason, Weir};

fn shares(decision: &Decision) -> Vec<u64> {
    decision.parts().iter().map(|part| part.granted).collect()
}

fn plan_then_wallet<'a>([plan, wallet]: [&'a str; 2], cost: u64) -> [Charge<'a>; 2] {
    [Charge::new(plan, "fixed 10/d").cost(cost), Charge::new(wallet, "total 20").rest()]
}

#[tokio::test]
async fn a_cart_is_edited_by_its_id() {
    let (server, weir) = lone();
    weir.set_stock("seats", 5).await.unwrap();
    let cart = [Charge::new("seats", "stock"), Charge::new("buyer", "total 4")];
    for (cost, allowed, held) in [(3, true, 3), (4, true, 4), (5, false, 4), (1, true, 1)] {
        let decision = weir.take_all(&cart).cost(cost).id("c").hold(LONG).amend().await.unwrap();
        assert_eq!((decision.allowed, used(&server, "buyer")), (allowed, held));
        assert_eq!(weir.stock("seats").await.unwrap().held, held as u64);
    }
}

#[tokio::test]
async fn a_hold_grows_and_shrinks_and_ends_at_its_last_size() {
    let (server, weir) = lone();
    let mut hold = weir.hold("k", "total 10").cost(2).detail().await.unwrap();
    hold.amend(6).await.unwrap();
    assert!(hold.decision().crossed(0.5) && !hold.decision().crossed(0.2));
    assert!(matches!(hold.amend(11).await, Err(Error::Refused(_))));
    assert_eq!((used(&server, "k"), hold.decision().granted), (6, 6));
    hold.amend(4).await.unwrap();
    hold.finish().await.unwrap();
    assert_eq!(used(&server, "k"), 4);

    let both = [Charge::new("a", "total 9"), Charge::new("b", "total 9")];
    let mut hold = weir.hold_all(&both).await.unwrap();
    hold.amend_each(&[7, 0]).await.unwrap();
    assert_eq!((used(&server, "a"), used(&server, "b")), (7, 0));
    assert!(matches!(hold.amend_each(&[1]).await, Err(Error::Invalid(_))));
    drop(hold);
    await_used(&server, "a", 0).await;

    let mut hold = weir.hold("a", "total 9").await.unwrap();
    assert!(weir.release(&["a"], hold.id()).await.unwrap().allowed);
    assert!(matches!(hold.amend(2).await, Err(Error::HoldLost { reason: Reason::Released, .. })));
}

#[tokio::test]
async fn a_cost_spills_over_and_comes_back_from_the_last_key_first() {
    let (server, weir) = lone();
    let keys = ["plan", "wallet"];
    let in_use = || keys.map(|key| used(&server, key));
    assert!(weir.peek_all(&plan_then_wallet(keys, 30)).await.unwrap().allowed);
    assert!(!weir.peek_all(&plan_then_wallet(keys, 1)).cost(31).await.unwrap().allowed);
    let taken = weir.take_all(&plan_then_wallet(keys, 16)).id("a").hold(LONG).await.unwrap();
    assert_eq!((taken.allowed, shares(&taken)), (true, vec![10, 6]));
    assert!(weir.settle_with(&keys, "a", &[Cost::Units(13), Cost::Rest]).await.unwrap().allowed);
    assert_eq!(in_use(), [10, 3]);
    assert!(weir.refund_with(&keys, "a", &[Cost::Units(8), Cost::Rest]).await.unwrap().allowed);
    assert_eq!(in_use(), [8, 0]);

    weir.hold_all(&plan_then_wallet(keys, 1)).await.unwrap().settle(5).await.unwrap();
    assert_eq!(in_use(), [10, 3]);
    weir.hold_all(&plan_then_wallet(keys, 4)).await.unwrap().finish().await.unwrap();
    let abandoned = weir.hold_all(&plan_then_wallet(keys, 9)).await.unwrap();
    abandoned.set_cost(2).unwrap();
    drop(abandoned);
    await_used(&server, "wallet", 9).await;

    let refusal = weir.take_all(&plan_then_wallet(keys, 12)).detail().await.unwrap();
    assert_eq!(refusal.refused_by().unwrap().text, "total 20");
    let alone = weir.take_all(&[Charge::new("wallet", "total 20").rest()]).await;
    assert!(matches!(alone, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn a_chain_spills_over_in_an_outage_too() {
    let (mut server, _) = lone();
    let weir = patient(server.url()).on_error(OnError::Local { share: 0.5 }).build().unwrap();
    server.kill();
    let decision = weir.take_all(&plan_then_wallet(["plan", "wallet"], 8)).await.unwrap();
    assert_eq!((decision.degraded, shares(&decision)), (true, vec![5, 3]));
}

#[tokio::test]
async fn in_a_cluster_a_chain_and_an_amend_need_one_slot() {
    let cluster = Cluster::start(3, 0);
    let weir = patient(cluster.url()).build().unwrap();
    let [plan, wallet] = plan_then_wallet(["{a}plan", "{a}wallet"], 12);
    let site = Charge::new("{b}site", "total 9");
    assert_eq!(shares(&weir.take_all(&[site, plan, wallet]).await.unwrap()), [1, 10, 2]);
    let mut hold = weir.hold_all(&[site, Charge::new("{a}other", "total 9")]).await.unwrap();
    for error in [
        weir.take_all(&[site, wallet]).await.unwrap_err(),
        weir.peek_all(&[site, wallet]).await.unwrap_err(),
        weir.take_all(&[site, plan]).id("c").hold(LONG).amend().await.unwrap_err(),
        hold.amend(2).await.unwrap_err(),
    ] {
        assert!(matches!(&error, Error::Invalid(text) if text.contains("hash tag")), "{error}");
    }
    assert_eq!(weir.peek("{a}wallet", "total 20").await.unwrap().remaining, Some(18));
    assert_eq!(weir.peek("{b}site", "total 9").await.unwrap().remaining, Some(7));
}

#[tokio::test]
async fn exactly_one_caller_crosses_each_share_of_the_longest_rule() {
    let (_server, weir) = lone();
    // The hourly rule always has fewer units left, and the trial has the longest period.
    let limit = "fixed 90/h and fixed 100/d and fixed 50/30d shadow";
    let callers = (0..30u64).map(|caller| {
        let weir = weir.clone();
        async move {
            let (id, cost) = (caller.to_string(), 2 + caller % 3);
            let take = || weir.take("k", limit).cost(cost).id(&id).detail();
            [take().await.unwrap(), take().await.unwrap()]
        }
    });
    let decisions = callers.collect::<JoinSet<_>>().join_all().await.concat();
    for (share, callers) in [(0.0, 0), (0.07, 1), (0.5, 1), (0.8, 1), (0.9, 1), (0.91, 0)] {
        let crossing: Vec<_> = decisions.iter().filter(|one| one.crossed(share)).collect();
        assert_eq!(crossing.len(), callers, "{share}");
        for one in crossing {
            let used = 100 - one.rules()[1].remaining.unwrap();
            assert!((used - one.granted + 1..=used).contains(&((share * 100.0).round() as u64)));
        }
    }
}

#[tokio::test]
async fn debt_peeks_and_amends_cross_nothing_again() {
    let weir = Weir::from_url("memory://").unwrap();
    let take = |cost| weir.take("k", "total 10").cost(cost).detail();
    assert!(take(8).id("a").hold(LONG).await.unwrap().crossed(0.8));
    assert!(!take(9).id("a").hold(LONG).amend().await.unwrap().crossed(0.8));
    assert!(!weir.peek("k", "total 10").detail().await.unwrap().crossed(0.9));
    assert!(!take(5).force().await.unwrap().crossed(0.8));
}

#[tokio::test]
async fn info_has_each_rule() {
    let (_server, weir) = lone();
    assert!(weir.take("k", "fixed 5/h and fixed 9/d").cost(2).await.unwrap().allowed);
    let Some(Info::Limit(info)) = weir.info("k").await.unwrap() else { panic!("it is a limit") };
    let rules =
        info.rules.iter().map(|rule| (&rule.text[..], rule.limit, rule.used, rule.remaining));
    assert_eq!(
        rules.collect::<Vec<_>>(),
        [("fixed 5/1h", Some(5), 2, Some(3)), ("fixed 9/1d", Some(9), 2, Some(7))]
    );
    assert!(info.rules[1].reset_after > info.rules[0].reset_after);
}
