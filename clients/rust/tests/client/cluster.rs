//! Three shards.

use crate::servers::{Cluster, Launch, calls};
use crate::support::{LONG, await_waiting, patient, until};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use tokio::task::JoinSet;
use weir_client::{Charge, Error, Info, OnError, Reason, Role, Weir};

/// A key on each of the three shards, in their order.
const KEYS: [&str; 3] = ["b", "c", "a"];

fn three_shards() -> (Cluster, Weir) {
    let cluster = Cluster::start(3, 0);
    let weir = patient(cluster.url()).build().unwrap();
    (cluster, weir)
}

/// The units that are in use on a key, and those of them that are held.
async fn usage(weir: &Weir, key: &str) -> (u64, u64) {
    match weir.info(key).await.unwrap() {
        Some(Info::Limit(info)) => (info.used, info.held),
        _ => (0, 0),
    }
}

#[tokio::test]
async fn a_numkeys_command_goes_straight_to_its_shard() {
    let (cluster, weir) = three_shards();
    for tag in KEYS {
        let keys = [format!("{{{tag}}}1"), format!("{{{tag}}}2")];
        let charges = keys.each_ref().map(|key| Charge::new(key, "total 9"));
        assert!(weir.peek_all(&charges).await.unwrap().allowed);
        assert!(weir.take_all(&charges).id("a").hold(LONG).await.unwrap().allowed);
        assert!(weir.renew(&keys, "a", LONG).await.unwrap().allowed);
        assert!(weir.settle(&keys, "a", &[1, 1]).await.unwrap().allowed);
        assert!(weir.refund(&keys, "a", &[0, 0]).await.unwrap().allowed);
        assert_eq!(weir.release(&keys, "a").await.unwrap().reason, Reason::Settled);
        assert!(weir.incr_all(&[(tag, 1, None)], false, None).await.unwrap()[0].allowed);
    }
    for node in &cluster.nodes {
        assert_eq!((calls(node, "cl.mtake"), calls(node, "cl.take")), (1, 0));
        assert_eq!(node.client().info("errorstats", "errorstat_MOVED"), "");
    }
}

#[tokio::test]
async fn keys_in_several_slots_are_all_charged_or_none() {
    let (_cluster, weir) = three_shards();
    let charges = [
        Charge::new("a", "total 9").cost(2),
        Charge::new("b", "1/h"),
        Charge::new("c", "total 5"),
        Charge::new("{a}2", "total 7"),
    ];
    let left = |decision: &weir_client::Decision| {
        decision.parts().iter().map(|part| part.remaining.unwrap()).collect::<Vec<_>>()
    };
    let grant = weir.take_all(&charges).await.unwrap();
    assert_eq!((grant.allowed, left(&grant)), (true, vec![7, 0, 4, 6]));
    for refusal in [weir.take_all(&charges).await.unwrap(), weir.peek_all(&charges).await.unwrap()]
    {
        assert_eq!((refusal.reason, left(&refusal)), (Reason::Limited, vec![7, 0, 4, 6]));
        assert!(
            refusal.retry_after.unwrap() > LONG
                && refusal.parts().iter().all(|part| part.granted == 0)
        );
    }
    assert!(matches!(weir.hold_all(&charges).await, Err(Error::Refused(_))));
    assert_eq!([usage(&weir, "a").await, usage(&weir, "c").await], [(2, 0), (1, 0)]);

    let faulty = [charges[0], Charge::new("b", "nonsense")];
    assert!(matches!(weir.take_all(&faulty).await, Err(Error::Command(_))));
    until("the first slot is given back", async || {
        (usage(&weir, "a").await == (2, 0)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_take_leaves_no_id_in_any_slot() {
    let (cluster, weir) = three_shards();
    let charges = [Charge::new("b", "total 9"), Charge::new("a", "total 1")];
    let take = async |charges| weir.take_all(charges).await.unwrap();
    assert!(take(&charges).await.allowed && !take(&charges).await.allowed);
    assert_eq!(take(&charges[..1]).await.remaining, Some(7));
    for key in ["a", "b"] {
        let info = cluster.owner_of(key).client().ok(&format!("CL.INFO {key}"));
        assert_eq!(info.field("ids").int(), 0);
    }
}

#[tokio::test]
async fn holds_and_ids_span_slots() {
    let (_cluster, weir) = three_shards();
    let charges = KEYS.map(|key| Charge::new(key, "total 20").cost(4));
    let all = async || [usage(&weir, "b").await, usage(&weir, "c").await, usage(&weir, "a").await];
    weir.hold_all(&charges).await.unwrap().settle_each(&[1, 2, 3]).await.unwrap();
    drop(weir.hold_all(&charges).await.unwrap());
    until("the drop releases", async || (all().await == [(1, 0), (2, 0), (3, 0)]).then_some(()))
        .await;

    for reason in [Reason::Ok, Reason::Replayed] {
        assert_eq!(weir.take_all(&charges).id("once").await.unwrap().reason, reason);
    }
    assert!(weir.take_all(&charges).id("cart").hold(LONG).await.unwrap().allowed);
    assert_eq!(all().await, [(9, 4), (10, 4), (11, 4)]);
    assert!(weir.release(&KEYS, "cart").await.unwrap().allowed);
    assert!(weir.refund(&KEYS, "once", &[0, 0, 1]).await.unwrap().allowed);
    assert_eq!(all().await, [(1, 0), (2, 0), (4, 0)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn resharding_loses_no_call_and_charges_none_twice() {
    const PLENTY: &str = "total 1000000000";
    const MOVING: [&str; 4] = ["{b}take", "{b}left", "{b}right", "{b}prefetch"];
    let (cluster, weir) = three_shards();
    let (rounds, is_over) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
    let site = weir.prefetch(MOVING[3], PLENTY);
    let mut callers = JoinSet::new();
    for _ in 0..4 {
        let (weir, site, rounds, is_over) =
            (weir.clone(), site.clone(), rounds.clone(), is_over.clone());
        callers.spawn(async move {
            while !is_over.load(SeqCst) {
                assert!(weir.take(MOVING[0], PLENTY).await.unwrap().allowed);
                let pair = [Charge::new(MOVING[1], PLENTY), Charge::new(MOVING[2], PLENTY)];
                weir.hold_all(&pair).cost(5).await.unwrap().settle(1).await.unwrap();
                assert!(site.take().await.unwrap().allowed);
                rounds.fetch_add(1, SeqCst);
            }
        });
    }
    for _ in 0..6 {
        let goal = rounds.load(SeqCst) + 20;
        until("the callers go on", async || (rounds.load(SeqCst) > goal).then_some(())).await;
        cluster.move_slot_by_keys(MOVING[0]);
    }
    is_over.store(true, SeqCst);
    callers.join_all().await;
    for key in MOVING {
        until(key, async || (usage(&weir, key).await == (rounds.load(SeqCst), 0)).then_some(()))
            .await;
    }
}

#[tokio::test]
async fn a_new_key_in_a_migrating_slot_is_made_on_the_importing_node() {
    let (cluster, weir) = three_shards();
    let [mut from, mut to] = [0, 1].map(|node| cluster.nodes[node].client());
    let slot = from.ok("CLUSTER KEYSLOT b");
    to.ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", from.ok("CLUSTER MYID")));
    from.ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", to.ok("CLUSTER MYID")));
    for left in [8, 7] {
        assert_eq!(weir.take("b", "total 9").await.unwrap().remaining, Some(left));
    }
    assert_eq!([0, 1].map(|node| calls(&cluster.nodes[node], "cl.take")), [0, 2]);
}

#[tokio::test]
async fn a_dead_shard_degrades_only_its_own_keys_until_its_replica_takes_over() {
    let launch = || Launch::weir().config("cluster-require-full-coverage no");
    let mut cluster = Cluster::start_with(3, 1, launch);
    let weir = patient(cluster.url()).on_error(OnError::Refuse).build().unwrap();
    cluster.nodes[0].client().ok("PUBLISH hello replica");
    until("the replica has the take", async || {
        weir.wait_for_replicas(1).take("b", "total 9").id("a").await.ok().map(drop)
    })
    .await;
    cluster.nodes[0].kill();
    for _ in 0..5 {
        assert!(weir.take("b", "total 9").await.unwrap().degraded);
        assert!(weir.take("c", "total 9").await.unwrap().allowed);
    }
    let roles: Vec<_> = weir.nodes().await.unwrap().iter().map(|node| node.role()).collect();
    assert_eq!(roles, [Role::Primary, Role::Primary, Role::Primary, Role::Replica]);
    cluster.nodes[3].client().ok("CLUSTER FAILOVER TAKEOVER");

    let decision = until("it follows", async || {
        weir.take("b", "total 9").await.ok().filter(|decision| !decision.degraded)
    })
    .await;
    assert_eq!(decision.remaining, Some(7));
}

#[tokio::test]
async fn keys_in_several_slots_can_be_waited_for() {
    let (_cluster, weir) = three_shards();
    let charges =
        [Charge::new("a", "1/100ms"), Charge::new("b", "1/300ms"), Charge::new("c", "total 9")];
    for _ in 0..3 {
        assert!(weir.take_all(&charges).block(LONG).await.unwrap().allowed);
    }
    assert_eq!(usage(&weir, "c").await, (3, 0));
}

#[tokio::test]
async fn a_caller_in_line_follows_its_slot() {
    let (cluster, weir) = three_shards();
    let first = weir.hold("b", "concurrent 1").await.unwrap();
    let (second, ()) = tokio::join!(weir.hold("b", "concurrent 1").block(LONG * 3), async {
        await_waiting(&cluster.nodes[0], 1).await;
        cluster.move_slot_by_keys("b");
        await_waiting(&cluster.nodes[1], 1).await;
        first.finish().await.unwrap();
    });
    assert_eq!(second.unwrap().decision().reason, Reason::Ok);
}

#[tokio::test]
async fn a_dead_shard_switches_off_no_limit_on_the_others() {
    let launch = || Launch::weir().config("cluster-require-full-coverage no");
    let mut cluster = Cluster::start_with(3, 0, launch);
    let [allow, local] = [OnError::Allow, OnError::Local { share: 0.25 }]
        .map(|on_error| patient(cluster.url()).on_error(on_error).build().unwrap());
    assert!(local.take("c", "100/d").await.unwrap().allowed);
    assert!(allow.peek("c", "100/d").await.unwrap().allowed);
    cluster.nodes[1].kill();
    for (weir, user) in [(&allow, "{a}1"), (&allow, "{b}1"), (&local, "{a}2"), (&local, "{b}2")] {
        let (charges, mut grants) = ([Charge::new("c", "100/d"), Charge::new(user, "3/d")], 0);
        for _ in 0..40 {
            let decision = weir.take_all(&charges).await.unwrap();
            assert!(decision.degraded || !decision.allowed);
            grants += u64::from(decision.allowed);
        }
        assert_eq!((grants, usage(weir, user).await), (3, (3, 0)), "{user}");
        assert!(!weir.peek_all(&charges).await.unwrap().allowed);
    }
    assert_eq!(local.peek("c", "100/d").await.unwrap().remaining, Some(19));
}

#[tokio::test]
async fn callers_who_name_two_slots_in_opposite_orders_wait_in_one_line() {
    let (cluster, weir) = three_shards();
    let [a, b] = ["a", "b"].map(|key| Charge::new(key, "concurrent 1"));
    let first = weir.hold_all(&[a, b]).await.unwrap();
    let work = async |charges: [Charge<'_>; 2]| {
        weir.hold_all(&charges).block(LONG).await.unwrap().finish().await.unwrap();
    };
    tokio::join!(work([a, b]), work([b, a]), async {
        await_waiting(&cluster.nodes[0], 2).await;
        first.finish().await.unwrap();
    });
}
