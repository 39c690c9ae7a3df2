//! Shared policies: set once, and in force on every node.

use crate::harness::{Client, Cluster, Group, Launch, Server, eventually, module};
use std::time::Duration;

const KEY: &str = "weir:policies";

/// On a connection of its own each time, since Sentinel closes those of a node that it moves.
fn policy(node: &Server) -> String {
    let mut tries = std::iter::repeat_with(|| node.client().try_run("CL.POLICY GET api")).take(3);
    tries.find_map(|reply| reply).expect("a reply").to_string()
}

fn await_policy<'a>(nodes: impl IntoIterator<Item = &'a Server>, limit: &str) {
    nodes
        .into_iter()
        .for_each(|node| eventually(&format!("api is {limit}"), || policy(node) == limit));
}

/// For longer than it takes a table to spread.
fn assert_stays<'a>(nodes: impl IntoIterator<Item = &'a Server>, limit: &str) {
    let nodes: Vec<_> = nodes.into_iter().collect();
    for _ in 0..40 {
        nodes.iter().for_each(|node| assert_eq!(policy(node), limit));
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_shared_policy_comes_before_the_nodes_own_and_is_kept_apart_from_it() {
    let (server, mut client) = Server::with_client();
    client.script("CL.POLICY SET api 9/1h");
    let digest = client.info("weir", "weir_policy_digest");
    client.script(
        "CL.SHARE weir:policies SET api '2/1h;5/1d' => OK
         CL.PEEK k '@api 1000/1h' DETAIL => [0, 2, 2, 0, 0, 0, ok, shared, [[gcra 2/1h, 2, *, 2, 0, 0], [gcra 5/1d, 5, *, 5, 0, 0]]]
         CL.POLICY LIST => [api, 2/1h and 5/1d]
         HGETALL weir:policies => [api, 2/1h and 5/1d]
         CL.POLICY SET api off !! change it with CL.SHARE
         CL.SHARE other SET api off !! not in 'other'
         CL.SHARE weir:policies SET api stock !! can't be stock
         CL.SHARE weir:policies SET api 5/1s burst=2 !! put it in quotes
         SELECT 1
         CL.SHARE weir:policies DEL api !! database 0
         CL.PEEK k @api => [0, 2, 2, 0, 0, 0, ok]
         SELECT 0",
    );
    assert_ne!(client.info("weir", "weir_policy_digest"), digest);
    if Launch::is_at_least([7, 0]) {
        client.expect("CONFIG GET weir.policies", "[weir.policies, api=9/1h]");
    }
    client.script(
        "CL.SHARE weir:policies DEL api => 1\nCL.SHARE weir:policies DEL api => 0\nDBSIZE => 0",
    );
    assert_eq!(client.info("weir", "weir_policy_digest"), digest);
    client.ok("HSET weir:policies api 3/1h");
    await_policy([&server], "3/1h");
    client.ok("DEL weir:policies");
    await_policy([&server], "9/1h");
}

#[test]
fn bad_data_is_reported_and_the_last_good_table_stays() {
    let (server, mut client) = Server::with_client();
    let many: String = (0..1_025).map(|n| format!(" p{n} off")).collect();
    for (line, fault) in [
        ("HSET weir:policies api \"5/fortnight\r\n\"".to_owned(), "'fortnight'"),
        (format!("HSET weir:policies api '1/s{}x'", " ".repeat(9_000)), "at most 512 bytes"),
        (format!("HSET weir:policies api {}", "x".repeat(3 << 20)), "over 2 MB"),
        (format!("HSET weir:policies{many}"), "over 1024 names"),
        ("SET weir:policies text".to_owned(), "not a hash"),
    ] {
        client.script("DEL weir:policies\nCL.SHARE weir:policies SET api 2/1h");
        assert_eq!(client.info("weir", "weir_shared_policy_faults"), "0");
        client.ok(&line);
        eventually("the fault is counted", || {
            client.info("weir", "weir_shared_policy_faults") == "1"
        });
        client.expect("CL.POLICY LIST", "[api, 2/1h]");
        server.await_log(fault);
        assert_eq!(server.log().matches(fault).count(), 1, "{fault}");
    }
    client.expect_error("CL.SHARE weir:policies SET api off", "WRONGTYPE");
}

#[test]
fn the_first_call_after_a_restart_has_the_policy() {
    let mut server = Launch::weir().config("hz 1").start();
    server.client().script("CL.SHARE weir:policies SET api 2/1h\nSAVE");
    server.restart();
    server.client().expect("CL.PEEK k '@api 1000/1h'", "[0, 2, 2, 0, 0, 0, ok]");
}

#[test]
fn a_policy_holds_through_a_sentinel_failover_and_the_old_primarys_return() {
    let mut group = Group::start(3);
    group.nodes[0].client().ok("CL.SHARE weir:policies SET api 2/1h");
    group.nodes[0].client().await_reply("SAVE", "OK");
    await_policy(&group.nodes, "2/1h");
    group.nodes[0].kill();
    let is_primary =
        |node: &&Server| node.client().try_run("ROLE").is_some_and(|role| role[0].is("master"));
    eventually("a replica has taken over", || {
        group.nodes[1..].iter().any(|node| is_primary(&node))
    });
    assert_stays(&group.nodes[1..], "2/1h");
    group.nodes[1..]
        .iter()
        .find(is_primary)
        .unwrap()
        .client()
        .ok("CL.SHARE weir:policies SET api 3/1h");
    await_policy(&group.nodes[1..], "3/1h");
    group.nodes[0].restart();
    assert_stays(&group.nodes[1..], "3/1h");
    await_policy(&group.nodes, "3/1h");
}

#[test]
fn a_policy_holds_on_three_shards_through_whatever_befalls_them() {
    let launch =
        || Launch::weir().with_module_commands().config("appendonly yes\nappendfsync always");
    let mut cluster = Cluster::start_with(3, 3, launch);
    let share = |cluster: &Cluster, limit: &str| {
        cluster
            .owner_of(KEY)
            .client()
            .await_reply(&format!("CL.SHARE {KEY} SET api {limit}"), "OK");
        await_policy(&cluster.nodes, limit);
    };
    share(&cluster, "1/1h");

    let joiner = launch().on_loopback().config("cluster-enabled yes").start();
    joiner.client().ok(&format!("CLUSTER MEET 127.0.0.1 {}", cluster.nodes[0].port()));
    await_policy([&joiner], "1/1h");

    // Messages go on coming while the module is away, and after it is back.
    joiner.client().ok("MODULE UNLOAD weir");
    share(&cluster, "2/1h");
    assert_stays(&cluster.nodes, "2/1h");
    joiner.client().ok(&format!("MODULE LOAD {}", module()));
    await_policy([&joiner], "2/1h");

    let owner =
        cluster.nodes.iter().position(|node| node.port() == cluster.owner_of(KEY).port()).unwrap();
    let shard = [owner, owner + 3];
    // A primary ignores the request until it has heard that the sender is its replica.
    eventually("the replica has taken over", || {
        cluster.nodes[shard[1]].client().run("CLUSTER FAILOVER");
        std::thread::sleep(Duration::from_secs(1));
        cluster.nodes[owner].client().info("replication", "role") == "slave"
    });
    assert_stays(&cluster.nodes, "2/1h");
    share(&cluster, "3/1h");

    // Its shard comes back with text that it never had a good limit for. The others keep theirs.
    let others = || (0..6).filter(|node| !shard.contains(node));
    cluster.owner_of(KEY).client().ok("HSET weir:policies api oops");
    shard.iter().for_each(|node| cluster.nodes[*node].restart());
    cluster.owner_of(KEY);
    assert_stays(others().map(|node| &cluster.nodes[node]), "3/1h");
    share(&cluster, "3/1h");

    shard.iter().for_each(|node| cluster.nodes[*node].kill());
    assert_stays(others().map(|node| &cluster.nodes[node]), "3/1h");
    cluster.nodes.iter_mut().for_each(Server::kill);
    cluster.nodes.iter_mut().for_each(Server::restart);
    await_policy(&cluster.nodes, "3/1h");
    let digests: std::collections::BTreeSet<_> =
        cluster.nodes.iter().map(|node| node.client().info("weir", "weir_policy_digest")).collect();
    assert_eq!(digests.len(), 1);

    cluster.owner_of(KEY).client().await_reply("DEL weir:policies", "1");
    await_policy(cluster.nodes.iter().chain([&joiner]), "nil");
}

#[test]
fn a_policy_holds_while_its_slot_moves() {
    let cluster = Cluster::start(3, 0);
    cluster.owner_of(KEY).client().ok("CL.SHARE weir:policies SET api 1/1h");
    await_policy(&cluster.nodes, "1/1h");
    std::thread::scope(|scope| {
        scope.spawn(|| assert_stays(&cluster.nodes, "1/1h"));
        cluster.move_slot_by_keys_pausing(KEY, || std::thread::sleep(Duration::from_millis(1_000)));
    });
    cluster.owner_of(KEY).client().ok("CL.SHARE weir:policies SET api 2/1h");
    await_policy(&cluster.nodes, "2/1h");
}

#[test]
fn a_node_that_starts_in_the_middle_of_the_move_gets_the_policy() {
    let cluster = Cluster::start_with(3, 0, || Launch::weir().with_module_commands());
    cluster.owner_of(KEY).client().ok("CL.SHARE weir:policies SET api 1/1h");
    cluster.move_slot_by_keys_pausing(KEY, || {
        for node in &cluster.nodes {
            node.client().await_reply("MODULE UNLOAD weir", "OK");
            node.client().ok(&format!("MODULE LOAD {}", module()));
        }
        await_policy(&cluster.nodes, "1/1h");
    });
}

#[test]
fn a_hash_that_is_too_large_is_weighed_and_not_read_until_it_is_mended() {
    let (server, mut client) = Server::with_client();
    client.ok(&format!("HSET weir:policies api 1/1h huge {}", "x".repeat(3 << 20)));
    eventually("it is weighed", || client.ok("INFO commandstats").to_string().contains("memory"));
    client.ok("HDEL weir:policies huge");
    await_policy([&server], "1/1h");
}

#[test]
fn a_transaction_of_changes_is_in_force_at_once_and_sent_as_one() {
    let cluster = Cluster::start(2, 0);
    let mut client = cluster.owner_of(KEY).client();
    let sent = |client: &mut Client| {
        let info = client.ok("CLUSTER INFO").to_string();
        let count =
            info.lines().find_map(|line| line.strip_prefix("cluster_stats_messages_module_sent:"));
        count.map_or(0, |count| count.parse::<u64>().unwrap())
    };
    let sets = (0..1_022).map(|n| format!("CL.SHARE {KEY} SET p{n} 1/1s"));
    let last = ["CL.SHARE weir:policies SET api 7/1h", "CL.PEEK {weir:policies}k @api", "EXEC"];
    let before = sent(&mut client);
    let replies =
        client.pipeline(["MULTI".into()].into_iter().chain(sets).chain(last.map(str::to_owned)));
    assert!(replies.last().unwrap()[1_023].is("[0, 7, 7, 0, 0, 0, ok]"));
    await_policy(&cluster.nodes, "7/1h");
    // The primary also announces a fingerprint twice a second.
    assert!(sent(&mut client) - before < 200);
    client.script(
        "CL.SHARE weir:policies SET last off
         CL.SHARE weir:policies SET more off !! at most 1024
         CL.SHARE weir:policies SET api off => OK",
    );
}
