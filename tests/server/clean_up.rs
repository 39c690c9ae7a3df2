//! The background clean-up of keys with many ids.

use crate::harness::{
    Client, Launch, START_MS, Server, Stream, assert_same_contents, contents, eventually,
};

/// A stock of `count` that is all held. Every other hold lasts an hour, and the rest `hold_ms`.
fn hold_all(client: &mut Client, key: &str, count: usize, hold_ms: u64, keep_ms: u64) {
    client.ok(&format!("CL.STOCK {key} SET {count}"));
    let take = "redis.call('CL.TAKE', KEYS[1], 'stock', 'ID', n, 'HOLD', n % 2 == 0 and ARGV[2] or '1h', 'KEEP', ARGV[3])";
    client.ok(&format!(
        "EVAL \"for n = 1, ARGV[1] do {take} end\" 1 {key} {count} {hold_ms} {keep_ms}"
    ));
}

/// A server's timers run on its wall clock, so a stopped one is nudged along while this waits.
fn await_members(server: &Server, mut from_ms: i64, key: &str, members: usize) -> i64 {
    let mut client = server.client();
    eventually(&format!("{key} has {members} members"), || {
        from_ms += 2;
        server.set_clock(from_ms);
        client.run(&format!("ZCARD {key}")).is(&members.to_string())
    });
    from_ms
}

/// Moves the clock to a new second, and returns once a tick has run there. A server copies the
/// clock into `lru_clock` in the same periodic job that runs Weir's tick.
fn tick_at(server: &Server, after_ms: i64) {
    let (mut client, second) = (server.client(), (START_MS + after_ms) / 1_000 % (1 << 24));
    assert_ne!(client.info("server", "lru_clock"), second.to_string());
    server.set_clock(after_ms);
    eventually("a tick has run", || client.info("server", "lru_clock") == second.to_string());
}

#[test]
fn expired_holds_go_without_traffic_and_a_replica_without_the_module_matches() {
    let primary = Launch::weir().on_loopback().with_stopped_clock().start();
    let (replica, mut client) =
        (Launch::plain().with_stopped_clock().replica_of(&primary), primary.client());
    hold_all(&mut client, "sale", 10_000, 1_000, 0);
    primary.set_clock(1_000);
    eventually("the clean-up has begun", || client.ok("ZCARD sale").int() < 20_001);
    client.ok("CLIENT PAUSE 60000 WRITE");
    replica.catch_up_with(&primary);
    let half_done = client.ok("ZRANGE sale 0 -1");
    assert!(
        half_done.items().len() > 10_001 && replica.client().ok("ZRANGE sale 0 -1") == half_done
    );
    // Ticks come and go during the pause, and write nothing.
    tick_at(&primary, 2_000);
    tick_at(&primary, 3_000);
    assert_eq!(client.ok("ZRANGE sale 0 -1"), half_done);

    client.ok("CLIENT UNPAUSE");
    replica.set_clock(await_members(&primary, 3_000, "sale", 10_001));
    client.expect("CL.STOCK sale ADD 0", "[0, 5000, 5000, 0, ok]");
    assert!(client.ok("CL.INFO sale").field("available").is("5000"));
    replica.catch_up_with(&primary);
    assert_same_contents(&mut replica.client(), &contents(&mut client));
}

#[test]
fn a_sold_out_key_frees_its_forgotten_ids() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.STOCK sale SET 5000");
    client.pipeline((0..5_000).map(|n| format!("CL.TAKE sale stock ID {n} KEEP 1s")));
    server.set_clock(1_000);
    client.await_reply("TYPE sale", "string");
    client.expect("CL.STOCK sale ADD 0", "[0, 0, 0, 5000, ok]");
}

#[test]
fn a_key_that_goes_or_moves_meanwhile_is_left_alone_until_it_is_touched() {
    let (server, mut client) = Server::with_stopped_clock();
    for key in ["deleted", "replaced", "renamed", "stays"] {
        hold_all(&mut client, key, 600, 1_000, 0);
    }
    client.script("DEL deleted\nSET replaced text\nRENAME renamed moved");
    let now_ms = await_members(&server, 1_000, "stays", 601);
    client.script(
        "EXISTS deleted renamed => 0\nGET replaced => text\nZCARD moved => 1201\nCL.HOLDS moved",
    );
    await_members(&server, now_ms, "moved", 601);
}

#[test]
fn it_picks_up_after_a_restart_and_after_a_promotion() {
    let mut primary = Launch::weir().on_loopback().with_stopped_clock().start();
    let replica = Launch::weir().with_stopped_clock().replica_of(&primary);
    hold_all(&mut primary.client(), "sale", 600, 1_000, 0);
    replica.catch_up_with(&primary);
    primary.client().await_reply("SAVE", "OK");
    primary.kill();
    replica.set_clock(1_000);
    replica.client().ok("CL.PEEK sale stock");
    tick_at(&replica, 2_000);
    replica.client().script("ZCARD sale => 1201\nREPLICAOF NO ONE\nCL.PEEK sale stock");
    await_members(&replica, 2_000, "sale", 601);
    primary.restart();
    primary.client().ok("CL.INFO sale");
    await_members(&primary, 1_000, "sale", 601);
}

/// UNLINK frees the key on another thread, where the server's expiry would not.
#[test]
fn a_large_key_is_unlinked_just_before_its_ttl_and_a_small_one_is_left_to_expire() {
    let server = Launch::weir().config("repl-diskless-sync no").with_stopped_clock().start();
    let mut client = server.client();
    hold_all(&mut client, "large", 5_000, 60_000, 0);
    hold_all(&mut client, "small", 50, 60_000, 0);
    client.script("PEXPIRE large 2000\nPEXPIRE small 2000");
    let mut stream = Stream::attach(&server);
    tick_at(&server, 1_990);
    client.expect("EXISTS large small", "2");
    server.set_clock(1_996);
    client.await_reply("EXISTS large small", "1");
    assert_eq!(stream.names(), "UNLINK");
}

#[test]
fn a_large_key_is_unlinked_though_the_server_pauses_over_the_end_of_its_state() {
    let (server, mut client) = Server::with_stopped_clock();
    client.pipeline((0..5_000).map(|n| format!("CL.TAKE k 'fixed 9999/1s' ID {n} KEEP 1s")));
    server.set_clock(2_100);
    client.await_reply("DBSIZE", "0");
    assert_eq!(client.info("stats", "expired_keys"), "0");
    eventually("another thread has freed it", || client.info("memory", "lazyfreed_objects") == "1");
}
