//! Waiting for replicas, and a failover under Sentinel.

use crate::servers::{Group, Launch, calls, free_port, tcp_url};
use crate::support::{LONG, await_waiting, ms, patient, until, used};
use weir_client::{Error, OnError, Reason, Weir};

#[tokio::test]
async fn a_write_and_its_replay_are_confirmed_only_once_a_replica_has_them() {
    let primary = Launch::weir().on_loopback().start();
    let replica = Launch::weir().replica_of(&primary);
    let hasty = Weir::builder(primary.url()).timeout(ms(1_000)).on_error(OnError::Allow);
    let sales = hasty.build().unwrap().wait_for_replicas(1);
    replica.signal(libc::SIGSTOP);
    // The repeat is on a new connection, where a bare WAIT would have nothing to wait for.
    for _ in 0..2 {
        let result = sales.take("k", "total 1").id("order").await;
        assert!(
            matches!(result, Err(Error::NotReplicated { wanted: 1, confirmed: 0 })),
            "{result:?}"
        );
    }
    assert!(!sales.take("k", "total 1").await.unwrap().allowed, "a refusal waits for nobody");
    replica.signal(libc::SIGCONT);
    let sales = patient(primary.url()).build().unwrap().wait_for_replicas(1);
    assert_eq!(sales.take("k", "total 1").id("order").await.unwrap().reason, Reason::Replayed);
    assert_eq!(used(&replica, "k"), 1);
    sales.hold("h", "total 9").cost(5).await.unwrap().settle(2).await.unwrap();
    assert_eq!(used(&replica, "h"), 2);
}

#[tokio::test]
async fn through_a_sentinel_failover_no_confirmed_unit_is_lost_and_a_hold_lives_on() {
    let mut group = Group::start(2);
    let dead_sentinel = format!("redis://127.0.0.1:{}", free_port());
    let weir =
        patient(dead_sentinel).or_url(tcp_url(&group.sentinel)).sentinel("weir").build().unwrap();
    let hold = weir.hold("slots", "concurrent 1").ttl(LONG * 3).await.unwrap();
    assert!(weir.wait_for_replicas(1).take("k", "total 9").cost(4).await.unwrap().allowed);
    group.nodes[0].kill();
    assert!(matches!(weir.take("k", "total 9").await, Err(Error::Unavailable(_))));
    let decision =
        until("the replica decides", async || weir.take("k", "total 9").await.ok()).await;
    assert_eq!(decision.remaining, Some(4));
    assert_eq!(used(&group.nodes[1], "slots"), 1);
    hold.finish().await.unwrap();
    assert_eq!(used(&group.nodes[1], "slots"), 0);
}

#[tokio::test]
async fn the_urls_database_and_the_given_login_are_for_the_groups_servers() {
    let group = Group::start(1);
    let mut primary = group.nodes[0].client();
    primary.ok("ACL SETUSER app on >pw ~* +@all");
    let builder =
        patient(tcp_url(&group.sentinel) + "/3").sentinel("weir").user("app").password("pw");
    let weir = builder.build().unwrap();
    assert!(weir.take("k", "total 9").await.unwrap().allowed);
    assert!(primary.ok("CLIENT LIST").to_string().contains("user=app"));
    primary.script("SELECT 3\nEXISTS k => 1");
}

#[tokio::test]
async fn after_a_failover_by_hand_calls_leave_the_old_primary_while_it_still_takes_writes() {
    let group = Group::start(2);
    let weir = patient(tcp_url(&group.sentinel)).sentinel("weir").build().unwrap();
    assert!(weir.take("before", "total 9").await.unwrap().allowed);
    // Sentinel can then not demote the old primary, so no call there ever fails.
    group.nodes[0].client().ok("ACL SETUSER default -slaveof -replicaof");
    let primary = || group.sentinel.client().ok("SENTINEL GET-MASTER-ADDR-BY-NAME weir");
    let old_primary = primary();
    until("the failover starts", async || {
        group.sentinel.client().run("SENTINEL FAILOVER weir").is("OK").then_some(())
    })
    .await;
    until("a take reaches the new primary", async || {
        assert!(weir.take("k", "total 1000000").await.unwrap().allowed);
        // The promotion closes the replica's connections, so that is asked only afterwards.
        (primary() != old_primary && calls(&group.nodes[1], "cl.take") > 0).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_grant_that_was_waited_for_is_not_confirmed_while_the_replica_is_stopped() {
    let primary = Launch::weir().on_loopback().config("user no-ping on >pw ~* +@all -ping").start();
    let replica = Launch::weir().replica_of(&primary);
    let mut client = primary.client();
    let hasty = || Weir::builder(primary.url()).timeout(ms(1_000));
    let [usual, without_ping] = [hasty(), hasty().user("no-ping").password("pw")]
        .map(|builder| builder.build().unwrap().wait_for_replicas(1));
    for key in ["a", "b"] {
        client.ok(&format!("CL.TAKE {key} 'concurrent 1' ID first HOLD 1h"));
    }
    let pings = calls(&primary, "ping");
    let wait = async |weir: &Weir, key| {
        weir.take(key, "concurrent 1").id("second").hold(LONG).block(LONG).await
    };
    let (a, b, ()) = tokio::join!(wait(&usual, "a"), wait(&without_ping, "b"), async {
        await_waiting(&primary, 2).await;
        // The replica confirms everything that came before the grants.
        client.script("SET marker 1\nWAIT 1 0 => 1");
        replica.signal(libc::SIGSTOP);
        client.ok("CL.RELEASE 2 a b first");
    });
    for result in [a, b] {
        assert!(matches!(result, Err(Error::NotReplicated { confirmed: 0, .. })), "{result:?}");
    }
    // Only Redis 6.2 confirms too early, so this shows on any server that the client guards against it.
    assert_eq!(calls(&primary, "ping") - pings, 1);
}

#[tokio::test]
async fn a_sentinel_that_lacks_the_group_or_names_a_replica_is_passed_over() {
    let mut group = Group::start(2);
    // This replica follows a server that doesn't exist, so no Sentinel can put the other one right.
    let stray =
        Launch::weir().on_loopback().config(&format!("replicaof 127.0.0.1 {}", free_port()));
    let stray = stray.start();
    let ignorant = Launch::sentinel().start();
    let mistaken = format!("sentinel monitor weir 127.0.0.1 {} 9", stray.port());
    let mistaken = Launch::sentinel().config(&mistaken).start();
    let builder = patient(tcp_url(&ignorant)).or_url(tcp_url(&mistaken));
    let weir = builder.or_url(tcp_url(&group.sentinel)).sentinel("weir").build().unwrap();
    assert!(weir.wait_for_replicas(1).take("k", "total 9").await.unwrap().allowed);
    until("the failover starts", async || {
        group.sentinel.client().run("SENTINEL FAILOVER weir").is("OK").then_some(())
    })
    .await;
    group.nodes[0].kill();
    let decision = until("it follows", async || weir.take("k", "total 9").await.ok()).await;
    assert_eq!(decision.remaining, Some(7));
}
