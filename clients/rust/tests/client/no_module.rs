//! The mode without the module, on servers that allow only the commands that it says it needs.

use crate::relay::Relay;
use crate::servers::{Cluster, Group, Launch, START_MS, calls, module, tcp_url};
use crate::support::{LONG, SHORT, Worker, ms, patient, until, used, without_module};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::task::JoinSet;
use weir_client::{Charge, Error, OnError, Reason, Weir};

/// Eight tasks for each writer take from `seats` until it is sold out, and give the units that they
/// were told they have. With `ids`, a task repeats a call until it has an answer.
async fn sell_out(writers: &[Weir], ids: bool) -> u64 {
    let buyers = writers.iter().cycle().take(8 * writers.len()).cloned().enumerate();
    let buyers = buyers.map(|(buyer, weir)| async move {
        let mut bought = 0;
        loop {
            let (id, take) = (format!("{buyer}:{bought}"), weir.take("seats", "stock"));
            match if ids { take.id(&id) } else { take }.await {
                Ok(decision) if decision.allowed => bought += 1,
                Ok(decision) if decision.remaining == Some(0) => return bought,
                Err(Error::Unavailable(_) | Error::NotReplicated { .. }) => {
                    tokio::time::sleep(ms(1)).await
                }
                other => panic!("{other:?}"),
            }
        }
    });
    buyers.collect::<JoinSet<u64>>().join_all().await.into_iter().sum()
}

fn four_writers(url: &str) -> [Weir; 4] {
    [(); 4].map(|()| without_module(url).build().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn four_writers_sell_exactly_the_stock_through_lost_replies_and_flushed_scripts() {
    let server = Launch::managed().start();
    let (relay, direct) = (Relay::start(&server), without_module(server.url()).build().unwrap());
    let writers = four_writers(&relay.url);
    direct.set_stock("seats", 1_000).await.unwrap();
    relay.lose_replies(4);
    let trouble = async {
        for round in 0.. {
            let writes = relay.writes();
            until("more is written", async || (relay.writes() >= writes + 6).then_some(())).await;
            server.client().ok("SCRIPT FLUSH");
            relay.lose_replies(usize::from(round < 20));
        }
    };
    let sold = tokio::select! { sold = sell_out(&writers, true) => sold, () = trouble => 0 };
    let stock = direct.stock("seats").await.unwrap();
    assert_eq!((sold, stock.sold, stock.available), (1_000, 1_000, 0));
}

#[tokio::test]
async fn four_processes_with_skewed_clocks_sell_exactly_the_stock_and_share_one_window() {
    if let Some(url) = Worker::job() {
        let weir = without_module(url).build().unwrap();
        let mut granted = 0;
        for _ in 0..50 {
            granted += u64::from(weir.take("rate", "calendar 120/day").await.unwrap().allowed);
        }
        let sold = sell_out(&[weir], false).await;
        let own_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
        return Worker::report(format!("{sold} {granted} {own_ms}"));
    }
    const DAY_MS: i64 = 86_400_000;
    let server = Launch::managed().with_stopped_clock().start();
    let weir = without_module(server.url()).build().unwrap();
    weir.set_stock("seats", 2_000).await.unwrap();
    // These servers never start. Each lends its clock to a process.
    let skews = [-400 * DAY_MS, -DAY_MS, DAY_MS, 400 * DAY_MS];
    let clocks = skews.map(|skew_ms| {
        let clock = Launch::plain().with_stopped_clock().prepare();
        clock.set_clock(skew_ms);
        clock
    });
    let workers =
        clocks.each_ref().map(|it| Worker::start_with(&server.url(), it.clock_variables()));
    let reports = workers.map(|mut worker| {
        worker.result().split(' ').map(|word| word.parse().unwrap()).collect::<Vec<i64>>()
    });
    assert_eq!(reports.each_ref().map(|report| report[2] - START_MS), skews);
    let sum = |place: usize| reports.iter().map(|report| report[place]).sum::<i64>();
    assert_eq!((sum(0), sum(1)), (2_000, 120));
    assert_eq!(weir.stock("seats").await.unwrap().sold, 2_000);
    let wait = weir.take("rate", "calendar 120/day").await.unwrap().retry_after.unwrap();
    assert_eq!(wait.as_secs().div_ceil(3_600), 16, "the server's clock shows 08:00");
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_made_once_even_beside_a_call_that_is_resent() {
    let server = Launch::managed().start();
    let relay = Relay::start(&server);
    let weir = without_module(&relay.url).build().unwrap();
    assert!(weir.take("k", "total 99").await.unwrap().allowed);
    relay.lose_replies(1);
    let (plain, with_id) =
        tokio::join!(weir.take("k", "total 99").cost(10), weir.take("k", "total 99").id("a"));
    assert!(matches!(plain, Err(Error::Unavailable(_))), "{plain:?}");
    let with_id = with_id.unwrap();
    assert_eq!((with_id.reason, with_id.remaining), (Reason::Replayed, Some(87)));
    relay.lose_replies(1);
    assert!(matches!(weir.incr("n", 1).await, Err(Error::Unavailable(_))));
    assert_eq!(weir.incr("n", 1).await.unwrap().value, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_go_on_under_the_module_and_both_kinds_of_caller_share_one() {
    let server = Launch::managed().with_module_commands().start();
    let plain = without_module(server.url()).build().unwrap();
    plain.share("plan", "fixed 500/d").await.unwrap();
    for id in 0..200 {
        assert!(plain.take("k", "@plan").id(&id.to_string()).await.unwrap().allowed);
    }
    plain.set_stock("seats", 2_000).await.unwrap();

    server.client().ok(&format!("MODULE LOAD {}", module()));
    let loaded = patient(server.url()).build().unwrap();
    let repeat = async || loaded.take("k", "@plan").id("7").await.ok();
    let repeat = until("the module has the policy", repeat).await;
    assert_eq!((repeat.reason, repeat.remaining), (Reason::Replayed, Some(300)));
    assert_eq!(sell_out(&[plain.clone(), loaded.clone()], false).await, 2_000);
    assert_eq!(plain.stock("seats").await.unwrap().sold, 2_000);

    assert!(loaded.take("k", "@plan").id("late").await.unwrap().allowed);
    assert_eq!(plain.take("k", "@plan").id("late").await.unwrap().reason, Reason::Replayed);
    assert_eq!(used(&server, "k"), 201);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_sells_exactly_the_stock_while_its_slot_moves() {
    let cluster = Cluster::start_with(3, 0, Launch::managed);
    let writers = four_writers(&cluster.url());
    writers[0].set_stock("seats", 3_000).await.unwrap();
    let (sellers, owner) = (writers.clone(), cluster.owner_of("seats").port());
    let sale = tokio::spawn(async move { sell_out(&sellers, false).await });
    tokio::task::block_in_place(|| cluster.move_slot_by_keys("seats"));
    assert_eq!(sale.await.unwrap(), 3_000);
    assert_ne!(cluster.owner_of("seats").port(), owner);
    assert_eq!(writers[1].stock("seats").await.unwrap().sold, 3_000);

    writers[0].share("site", "total 2").await.unwrap();
    let charges = ["{a}1", "{a}2", "{b}1"].map(|key| Charge::new(key, "total 5"));
    let charges = [&charges[..], &[Charge::new("{c}site", "@site")]].concat();
    for (weir, allowed) in writers.iter().zip([true, true, false]) {
        assert_eq!(weir.take_all(&charges).await.unwrap().allowed, allowed);
    }
    assert_eq!(writers[3].peek("{a}2", "total 5").await.unwrap().remaining, Some(3));
}

#[tokio::test]
async fn a_confirmed_write_survives_a_failover_under_sentinel() {
    let mut group = Group::start(2);
    let builder = patient(tcp_url(&group.sentinel)).sentinel("weir").without_module();
    let weir = builder.build().unwrap();
    assert!(weir.wait_for_replicas(1).take("k", "total 9").cost(4).await.unwrap().allowed);
    group.nodes[0].kill();
    let take = async || weir.take("k", "total 9").id("a").await.ok();
    assert_eq!(until("the replica decides", take).await.remaining, Some(4));
    assert_eq!((used(&group.nodes[1], "k"), calls(&group.nodes[1], "cl.take")), (5, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn four_writers_that_wait_for_a_replica_sell_exactly_the_stock_through_a_failover() {
    let mut group = Group::start_with(3, Launch::managed);
    let writers = [(); 4].map(|()| {
        let builder = without_module(tcp_url(&group.sentinel)).sentinel("weir");
        builder.build().unwrap().wait_for_replicas(1)
    });
    writers[0].set_stock("seats", 190).await.unwrap();
    assert!(writers[1].take("seats", "stock").cost(40).await.unwrap().allowed);
    // With the replicas stopped, the primary dies with sales that it has made and not confirmed.
    group.nodes[1..].iter().for_each(|replica| replica.signal(libc::SIGSTOP));
    let sellers = writers.clone();
    let sale = tokio::spawn(async move { sell_out(&sellers, true).await });
    let mut primary = group.nodes[0].client();
    let is_waiting = async || (primary.info("clients", "blocked_clients") != "0").then_some(());
    until("a sale waits for the replicas", is_waiting).await;
    group.nodes[0].kill();
    group.nodes[1..].iter().for_each(|replica| replica.signal(libc::SIGCONT));
    assert_eq!(sale.await.unwrap(), 150);
    let stock = writers[2].stock("seats").await.unwrap();
    assert_eq!((stock.sold, stock.available), (190, 0));
}

/// Takes a unit of `total 9` from each key at once, and gives what each has left.
async fn take_from_each(weir: &Weir, keys: &[&str]) -> Vec<Result<u64, Error>> {
    let results = join_all(keys.iter().map(|key| weir.take(key, "total 9").into_future())).await;
    results.into_iter().map(|result| Ok(result?.remaining.unwrap())).collect()
}

#[tokio::test]
async fn calls_on_different_keys_share_a_script_call_and_each_has_its_own_outcome() {
    let server = Launch::managed().start();
    let ([weir, other, ..], mut admin) = (four_writers(&server.url()), server.client());
    let left = async |keys| format!("{:?}", take_from_each(&weir, keys).await);
    assert!(other.take("b", "total 9").cost(4).await.unwrap().allowed);
    assert!(weir.take("warm-up", "total 9").await.unwrap().allowed);
    admin.ok("CONFIG RESETSTAT");
    assert_eq!(left(&["a", "b", "c"]).await, "[Ok(8), Ok(4), Ok(8)]");
    assert_eq!((calls(&server, "evalsha"), calls(&server, "set")), (2, 3));

    // A call on two keys charges both or neither, whatever becomes of its neighbours.
    assert!(other.take("c", "total 9").cost(8).await.unwrap().allowed);
    let pair = ["a", "c"].map(|key| Charge::new(key, "total 9"));
    let (before, both, after) = tokio::join!(left(&["b"]), weir.take_all(&pair), left(&["d"]));
    assert_eq!((&before[..], both.unwrap().allowed, &after[..]), ("[Ok(3)]", false, "[Ok(8)]"));

    admin.script("ACL SETUSER app resetkeys ~a ~b ~hash\nHSET hash field 1");
    let results = take_from_each(&weir, &["a", "hash", "secret", "b"]).await;
    let is_right =
        matches!(results[..], [Ok(7), Err(Error::Command(_)), Err(Error::Denied(_)), Ok(2)]);
    assert!(is_right, "{results:?}");
}

#[tokio::test]
async fn a_cluster_that_passes_for_a_lone_server_gets_each_key_in_a_call_of_its_own() {
    let cluster = Cluster::start_with(1, 0, Launch::managed);
    let relay = Relay::start(&cluster.nodes[0]);
    relay.hide_cluster();
    let (weir, mut admin) =
        (without_module(&relay.url).build().unwrap(), cluster.nodes[0].client());
    let mut errors = Vec::new();
    for left in [8, 7] {
        let results = take_from_each(&weir, &["a", "b", "c"]).await;
        assert_eq!(results.into_iter().map(Result::unwrap).collect::<Vec<_>>(), [left; 3]);
        errors.push(admin.info("errorstats", "errorstat_CROSSSLOT"));
    }
    // A call that is sent after another's error has come back needs none of its own.
    assert!(["count=1", "count=2", "count=3"].contains(&&errors[0][..]), "{errors:?}");
    assert_eq!(errors[0], errors[1], "they ask once");
}

#[tokio::test]
async fn a_replay_waits_for_replicas_too() {
    let primary = Launch::managed().on_loopback().start();
    let replica = Launch::plain().replica_of(&primary);
    let sales = without_module(primary.url()).timeout(ms(1_000)).build().unwrap();
    replica.signal(libc::SIGSTOP);
    assert!(sales.take("k", "total 1").id("order").await.unwrap().allowed);
    let replay = sales.wait_for_replicas(1).take("k", "total 1").id("order").await;
    assert!(matches!(replay, Err(Error::NotReplicated { .. })), "{replay:?}");
    replica.signal(libc::SIGCONT);
}

#[tokio::test]
async fn waiting_calls_share_a_write_and_only_a_strangers_key_takes_a_second_trip() {
    let server = Launch::managed().start();
    let [weir, other, ..] = four_writers(&server.url());
    for (weir, trips) in [(&weir, 1), (&weir, 2), (&other, 4), (&other, 5)] {
        let takes = (0..50).map(|_| weir.take("k", "fixed 999/h").into_future());
        let decisions = futures_util::future::try_join_all(takes).await.unwrap();
        assert!(decisions.iter().all(|decision| decision.allowed));
        assert_eq!(calls(&server, "evalsha"), trips);
    }
    assert_eq!(weir.peek("k", "fixed 999/h").await.unwrap().remaining, Some(799));
}

#[tokio::test]
async fn the_time_is_the_servers_and_so_is_a_change_behind_the_clients_back() {
    let server = Launch::managed().with_stopped_clock().start();
    let (weir, mut admin) = (without_module(server.url()).build().unwrap(), server.client());
    assert!(weir.throttle("cell", 0, 1, 3_600, 1).await.unwrap().allowed);
    let arrival_ms = admin.ok("GET cell").to_string().parse::<i64>().unwrap() / 1_000_000;
    assert!((arrival_ms - 3_600_000 - START_MS).abs() < LONG.as_millis() as i64);

    assert!(weir.take("k", "total 1").await.unwrap().allowed);
    admin.ok("DEL k");
    assert!(weir.take("k", "total 1").await.unwrap().allowed, "a refusal is no guess");
    let _ = weir.incr("n", 1).ttl(Duration::from_secs(3_600)).await.unwrap();
    admin.ok("EXPIRE n 60");
    assert!(weir.incr("n", 1).await.unwrap().ttl.unwrap() <= Duration::from_secs(60));
    admin.expect("TTL n", "60");
}

#[tokio::test]
async fn what_needs_the_module_says_so_and_nothing_is_half_written() {
    let server = Launch::managed().start();
    let (weir, mut admin) = (without_module(server.url()).build().unwrap(), server.client());
    admin.script("ZADD set 0 member\nHSET hash field 1");
    let beside = |key, limit| [Charge::new("k", "9/h"), Charge::new(key, limit)];
    for (result, words) in [
        (weir.take_all(&beside("j", "9/h warmup=1m")).await, "`warmup` needs the module"),
        (weir.take_all(&beside("set", "9/h")).await, "wrong kind of value (key 'set')"),
        (weir.take_all(&beside("hash", "9/h")).await, "wrong kind of value (key 'hash')"),
        (weir.take("k", "@nobody").await, "no policy nobody"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    for refused in [
        weir.share("p", "9/h warmup=1m").await,
        weir.set_override("k", "9/h warmup=1m", None).await,
    ] {
        assert!(refused.unwrap_err().to_string().contains("`warmup` needs the module"));
    }
    admin.ok("ACL SETUSER app -set");
    let denied = weir.take_all(&beside("j", "9/h")).await;
    assert!(matches!(denied, Err(Error::Denied(_))), "{denied:?}");
    admin.expect("DBSIZE", "2");
}

#[tokio::test]
async fn a_full_a_demoted_and_a_silent_server_are_outages() {
    let server = Launch::managed().start();
    let weir = without_module(server.url()).on_error(OnError::Refuse).build().unwrap();
    let (mut admin, successor) = (server.client(), Launch::plain().on_loopback().start());
    let demotion = format!("REPLICAOF 127.0.0.1 {}", successor.port());
    for (trouble, remedy) in
        [("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"), (&demotion, "REPLICAOF NO ONE")]
    {
        admin.ok(trouble);
        assert!(weir.take("k", "99/h").await.unwrap().degraded, "{trouble}");
        admin.ok(remedy);
        until(remedy, async || weir.take("k", "99/h").await.unwrap().allowed.then_some(())).await;
    }
    let hasty = without_module(server.url()).timeout(SHORT).build().unwrap();
    let _ = until("it has connected", async || hasty.take("k", "99/h").await.ok()).await;
    server.signal(libc::SIGSTOP);
    assert!(matches!(hasty.take("once", "total 9").id("a").await, Err(Error::Unavailable(_))));
    server.signal(libc::SIGCONT);
    let repeat = until("it is back", async || hasty.take("once", "total 9").id("a").await.ok());
    assert_eq!(repeat.await.remaining, Some(8));
}

#[tokio::test]
async fn a_call_behind_one_that_met_a_silent_server_does_not_wait_for_it_again() {
    let server = Launch::managed().start();
    let relay = Relay::start(&server);
    let weir = without_module(&relay.url).timeout(SHORT).build().unwrap();
    let _ = until("it has connected", async || weir.take("k", "99/h").await.ok()).await;
    relay.delay_by(LONG);
    let writes = relay.writes();
    let behind = async {
        until("the first is sent", async || (relay.writes() > writes).then_some(())).await;
        tokio::time::sleep(SHORT / 3).await;
        weir.take("k", "99/h").await
    };
    let (first, second) = tokio::join!(weir.take("k", "99/h"), behind);
    assert_eq!([first, second].map(|result| result.unwrap_err().may_have_run()), [true, false]);
    assert_eq!(relay.writes(), writes + 1);
}

#[tokio::test]
async fn a_call_that_found_its_server_silent_about_the_policies_does_not_wait_for_it_again() {
    let server = Launch::managed().start();
    let relay = Relay::start(&server);
    let weir = without_module(&relay.url).timeout(SHORT).build().unwrap();
    let take = async || weir.take("k", "@api 99/h").await;
    let _ = until("it has connected", async || take().await.ok()).await;
    // By then the policies are due to be read again.
    tokio::time::sleep(ms(1_100)).await;
    relay.drop_silently();
    let writes = relay.writes();
    assert!(!take().await.unwrap_err().may_have_run());
    assert_eq!(relay.writes(), writes);
    let _ = until("it is back", async || take().await.ok()).await;
}

#[tokio::test]
async fn a_limits_own_rules_apply_while_the_policies_have_never_been_reached() {
    let launch = || Launch::managed().config("cluster-require-full-coverage no");
    let cluster = Cluster::start_with(3, 0, launch);
    without_module(cluster.url()).build().unwrap().share("login", "total 5").await.unwrap();
    let shard = cluster.owner_of("weir:policies");
    let key = ["a", "b", "c"].into_iter().find(|key| cluster.owner_of(key).port() != shard.port());
    let (key, url) = (key.unwrap(), tcp_url(cluster.owner_of(key.unwrap())));
    shard.signal(libc::SIGSTOP);
    let weir = without_module(url).timeout(SHORT).on_error(OnError::Allow).build().unwrap();
    let take = async || weir.take(key, "@login total 2").await.unwrap();
    let first =
        until("the key's shard decides", async || Some(take().await).filter(|it| !it.degraded));
    assert_eq!(first.await.remaining, Some(1));
    assert_eq!([take().await.allowed, take().await.allowed], [true, false]);
    assert!(weir.take(key, "@login").await.unwrap().degraded);
    shard.signal(libc::SIGCONT);
    let decision = until("the policy applies", async || Some(take().await).filter(|it| it.allowed));
    assert_eq!(decision.await.limit, Some(5));
}

#[tokio::test]
async fn a_warm_up_that_another_program_has_shared_is_left_out() {
    let server = Launch::managed().start();
    server.client().ok("HSET weir:policies api '2/h warmup=1m'");
    let weir = without_module(server.url()).build().unwrap();
    assert_eq!(weir.take("k", "@api").await.unwrap().remaining, Some(1));
}

#[tokio::test]
async fn a_step_of_the_servers_clock_gives_no_slot_two_holders() {
    let server = Launch::managed().with_stopped_clock().start();
    let [early, late, ..] = four_writers(&server.url());
    assert!(early.take("other", "9/h").await.unwrap().allowed);
    server.set_clock_and_wait(30_000, &mut server.client());
    let hold = async |weir: &Weir, id: &str| {
        weir.take("slot", "concurrent 1").id(id).hold(ms(20_000)).await.unwrap().allowed
    };
    assert_eq!([hold(&early, "first").await, hold(&late, "second").await], [true, false]);
}
