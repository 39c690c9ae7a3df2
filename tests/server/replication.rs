//! Replicas, the AOF and the RDB get effects, and need neither the module nor a clock.

use crate::harness::{Launch, Stream, assert_same_contents, contents, eventually};
use crate::samples;

#[test]
fn a_replica_without_the_module_matches_after_every_write() {
    let primary = Launch::weir().on_loopback().start();
    let replica = Launch::plain().replica_of(&primary);
    let mut client = primary.client();
    client.ok("SET other 1");
    for (_, line) in samples::writes() {
        client.ok(&line);
        replica.catch_up_with(&primary);
        assert_same_contents(&mut replica.client(), &contents(&mut client));
    }
}

#[test]
fn a_replica_that_lagged_matches_too() {
    let primary = Launch::weir().on_loopback().start();
    let replica = Launch::plain().replica_of(&primary);
    let mut client = primary.client();
    replica.signal(libc::SIGSTOP);
    samples::fill(&mut client);
    // These two would have run out by the time the replica reads them, had they not been extended.
    client.script(
        "CL.THROTTLE extended 9 1000 1
         CL.THROTTLE extended 9 1 86400
         CL.TAKE renewed 'concurrent 2' ID a HOLD 300 KEEP 0
         CL.TAKE renewed 'concurrent 2' ID b HOLD 1h",
    );
    client.let_pass_ms(1_100);
    replica.signal(libc::SIGCONT);
    replica.catch_up_with(&primary);
    assert_same_contents(&mut replica.client(), &contents(&mut client));
}

#[test]
fn a_replica_with_the_module_still_loads_straight_from_its_socket() {
    let primary = Launch::weir().on_loopback().start();
    samples::fill(&mut primary.client());
    let replica = Launch::weir().config("repl-diskless-load swapdb").replica_of(&primary);
    assert!(replica.log().contains("to parser"), "{}", replica.log());
    assert_same_contents(&mut replica.client(), &contents(&mut primary.client()));
}

#[test]
fn the_stream_has_native_writes_with_absolute_times() {
    let server = Launch::weir().config("repl-diskless-sync no").start();
    let (mut client, mut stream) = (server.client(), Stream::attach(&server));
    client.ok("CL.INCR k 5 EX 100");
    client.ok("CL.INCR k 5 EX 100");
    let sets: Vec<_> = stream.drain().into_iter().filter(|command| command[0].is("SET")).collect();
    assert!(sets[0].is("[SET, k, 5, PXAT, *]") && sets[1].is("[SET, k, 10, KEEPTTL]"));
    assert_eq!(Some(sets[0][4].int()), crate::harness::expires_at(&mut client, "k"));
    client.pipeline((0..15).map(|n| format!("CL.TAKE full 99/1d ID {n}")));
    stream.drain();
    let effects = [
        ("CL.THROTTLE t 5 1 3600", "SET"),
        ("CL.THROTTLE t 5 1 3600 -5", "UNLINK"),
        ("CL.MINCR 2 a b 1 none 1 none", "MULTI SET SET EXEC"),
        ("CL.MTAKE 2 c d 9/1d 1 'total 9' 1", "MULTI SET SET EXEC"),
        ("CL.TAKE full 99/1d ID x", "SET"),
        ("CL.TAKE full 99/1d ID y", "MULTI UNLINK ZADD PEXPIREAT EXEC"),
        ("CL.TAKE full 'total 99' ID z", "MULTI ZADD ZREM PERSIST EXEC"),
        ("CL.SHARE weir:policies SET login 1/s", "HSET"),
        ("CL.SHARE weir:policies DEL login", "HDEL"),
        ("CL.POLICY SET api 1/s", ""),
    ];
    for (line, names) in effects {
        client.ok(line);
        assert_eq!(stream.names(), names, "{line}");
    }
}

#[test]
fn an_aof_and_an_rdb_reload_with_and_without_the_module() {
    for (config, save) in [("appendonly yes\nappendfsync always", "PING"), ("", "SAVE")] {
        let mut server = Launch::weir().config(config).start();
        let mut client = server.client();
        samples::fill(&mut client);
        let before = contents(&mut client);
        client.ok(save);

        server.restart();
        let mut client = server.client();
        for line in samples::refusals() {
            assert!(!client.ok(&line).is_allowed(), "{line}");
        }
        client.expect("CL.TAKE stock stock COST 2 ID b HOLD 1h", "[0, 2, 0, 0, *, 2, replayed]");

        server.drop_module();
        server.restart();
        server.client().expect_error("CL.INFO stock", "unknown command");
        assert_same_contents(&mut server.client(), &before);
    }
}

/// Replay must not drop a key whose first expiry has passed, and then revive it without one.
#[test]
fn an_aof_replayed_late_keeps_what_was_extended_and_drops_what_ran_out() {
    let mut server = Launch::weir().config("appendonly yes\nappendfsync always").start();
    let mut client = server.client();
    client.script(
        "CL.INCR gone PX 400
         CL.INCR gone PX 400
         CL.TAKE kept 'concurrent 2' ID a HOLD 400 KEEP 0
         CL.TAKE kept 'concurrent 2' ID b HOLD 1h",
    );
    client.let_pass_ms(1_000);
    server.restart();
    server.client().script("EXISTS gone => 0\nCL.RELEASE 1 kept b => [0, ok]");
}

#[test]
fn writes_count_toward_save_points() {
    let server = Launch::weir().config("save 1 3").start();
    let mut client = server.client();
    client.script("CL.INCR a\nCL.THROTTLE b 1 1 3600\nCL.TAKE c 1/1h");
    eventually("the server has saved", || server.path("dump.rdb").exists());
}

#[test]
fn a_read_only_replica_answers_peeks_and_refuses_takes() {
    let primary = Launch::weir().on_loopback().start();
    let replica = Launch::weir().replica_of(&primary);
    samples::fill(&mut primary.client());
    replica.catch_up_with(&primary);
    let mut client = replica.client();
    for (index, rule) in samples::RULES.iter().enumerate() {
        client.expect(&format!("CL.PEEK rule{index} '{rule}'"), "[1, 2, 0, *, *, 0, *]");
    }
    client.script(
        "CL.MPEEK 2 none stock 5/1s 1 stock 1 => [1, ~3600000, [[0, 5, 5, 0, 0, 0, ok], [1, 2, 0, ~3600000, ~3600000, 0, limited]]]
         CL.TAKE none 5/1s !! READONLY
         CL.THROTTLE none 1 1 1 !! READONLY",
    );
    assert!(client.ok("CL.INFO stock").field("held").is("2"));
}

#[test]
fn a_write_whose_native_command_is_renamed_away_is_an_error() {
    for command in ["SET", "UNLINK", "ZADD", "ZREM", "PEXPIREAT", "PERSIST"] {
        let rename = format!("rename-command {command} other");
        let primary = Launch::weir().on_loopback().config(&rename).start();
        let replica = Launch::plain().replica_of(&primary);
        let mut client = primary.client();
        client.ok("INCR other");
        let replies = client.pipeline(samples::writes().into_iter().map(|(_, line)| line));
        let words = format!("replicates this write as {command},");
        assert!(replies.iter().any(|reply| reply.to_string().contains(&words)), "{command}");
        assert!(primary.log().contains(&format!("{command} is renamed away")));
        replica.catch_up_with(&primary);
        assert_same_contents(&mut replica.client(), &contents(&mut client));
    }
}
