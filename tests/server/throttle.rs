//! `CL.THROTTLE` as a drop-in for redis-cell.

use crate::harness::{Launch, Server, expires_at, in_parallel};
use redis_cell_rs::{Cmd, Key, Policy, Verdict};
use std::time::Duration;

#[test]
fn replies_as_redis_cell_does() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.THROTTLE k 15 30 60 0 => [0, 16, 16, -1, 0]
         CL.THROTTLE k 15 30 60 17 => [1, 16, 16, -1, 0]
         CL.THROTTLE k -1 30 60 => [1, 0, 0, -1, 0]
         EXISTS k => 0
         cl.throttle k +15 030 60 => [0, 16, 15, -1, 2]
         CL.THROTTLE slow 15 1 3600 16 => [0, 16, 0, -1, 57600]
         CL.THROTTLE slow 15 1 3600 => [1, 16, 0, ~3600, ~57600]
         CL.THROTTLE slow 15 1 3600 -2 => [0, 16, 2, -1, ~50400]
         CL.THROTTLE slow 15 1 3600 -100 => [0, 16, 16, -1, 0]
         EXISTS slow => 0
         CL.THROTTLE wide 200000 1 86400 => [0, 200001, 200000, -1, 86400]
         CL.THROTTLE top 9223372036854775807 1 1 => [0, 9223372036854775807, 9223372036854775807, -1, 1]",
    );
    let odd_key = [&b"CL.THROTTLE"[..], b"\0\xff\r\n", b"0", b"1", b"3600"];
    assert!(client.run_words(&odd_key).is_allowed());
    assert!(!client.run_words(&odd_key).is_allowed());
}

#[test]
fn errors_keep_redis_cells_text_and_change_nothing() {
    let (_server, mut client) = Server::with_client();
    let usage = "(error) Cell error: Store error: Usage: cl.throttle <key> <max_burst> <count per period> <period> [<quantity>]";
    for line in ["CL.THROTTLE", "CL.THROTTLE k 1 1", "CL.THROTTLE k 1 1 1 1 1"] {
        assert_eq!(client.run(line).to_string(), usage);
    }
    client.script(
        "CL.THROTTLE k 1.5 1 1 => (error) Cell error: Store error: Couldn't parse as integer: 1.5
         CL.THROTTLE k 1 1 1 9223372036854775808 !! Couldn't parse as integer: 9223372036854775808
         CL.THROTTLE k 1 0 1 => (error) Cell error: Store error: Zero rates are not supported
         CL.THROTTLE k 1 1 0 !! Zero rates are not supported
         CL.THROTTLE k 1 1000000001 1 !! Zero rates are not supported
         CL.THROTTLE k -2 1 1 !! max_burst must be at least -1
         CL.THROTTLE k 1 -1 1 !! count must be
         CL.THROTTLE k 1 1 -1 !! period must be
         CL.THROTTLE k 1 1 9223372036854775807 !! past the year 2554
         DBSIZE => 0
         MULTI
         CL.THROTTLE k => QUEUED
         DISCARD
         SET text hello
         CL.THROTTLE text 1 1 1 !! the key holds something other than
         GET text => hello
         RPUSH list a
         CL.THROTTLE list 1 1 1 !! WRONGTYPE",
    );
}

#[test]
fn the_key_is_an_arrival_time_that_outlives_it_by_under_a_second() {
    let (_server, mut client) = Server::with_client();
    let arrival_ns = (client.now_ms() + 3_599_000) * 1_000_000 + 999_999;
    client.ok(&format!("SET k {arrival_ns} EX 3600"));
    client.expect("CL.THROTTLE k 2 1 3600", "[0, 3, 1, -1, ~7200]");
    let arrival_ns = arrival_ns + 3_600_000_000_000;
    assert_eq!(client.ok("GET k").int(), arrival_ns);
    let late_ms = expires_at(&mut client, "k").unwrap() - arrival_ns / 1_000_000;
    assert!((0..1_000).contains(&late_ms), "{late_ms}");
    client.script(
        "SET far 18446744073709551615
         CL.THROTTLE far 2 1 3600 => [1, 3, 0, *, *]
         SET past 5
         CL.THROTTLE past 2 1 3600 => [0, 3, 2, -1, 3600]",
    );
}

#[test]
fn fifty_clients_get_exactly_the_limit() {
    let server = Launch::weir().start();
    let allowed = in_parallel(50, |_| {
        let mut client = server.client();
        (0..40).filter(|_| client.ok("CL.THROTTLE k 499 1 86400").is_allowed()).count()
    });
    assert_eq!(allowed.iter().sum::<usize>(), 500);
}

#[test]
fn a_rate_above_one_a_millisecond_is_never_exceeded() {
    let (_server, mut client) = Server::with_client();
    let (start_ms, mut allowed) = (client.now_ms(), 0);
    while client.now_ms() - start_ms < 1_500 {
        let replies = client.pipeline(vec!["CL.THROTTLE k 0 600 1".to_owned(); 50]);
        allowed += replies.iter().filter(|reply| reply.is_allowed()).count() as i64;
        let most = (client.now_ms() + 1 - start_ms) * 600 / 1_000 + 1;
        assert!(allowed <= most, "{allowed} admitted, where {most} may be");
    }
    assert!(allowed > 1);
}

#[test]
fn the_redis_cell_rs_client_works_unchanged() {
    let server = Launch::weir().start();
    let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    let (key, policy) = (Key::pair("user", "7"), Policy::new(1, 1, Duration::from_secs(3_600), 1));
    let mut ask = || {
        let command: redis::Cmd = Cmd::new(&key, &policy).into();
        command.query::<Verdict>(&mut connection).unwrap()
    };
    assert!(matches!(ask(), Verdict::Allowed(first) if (first.total, first.remaining) == (2, 1)));
    assert!(matches!(ask(), Verdict::Allowed(second) if second.remaining == 0));
    assert!(matches!(ask(), Verdict::Blocked(third) if third.retry_after > 3_000));
}

/// redis-cell replicates the command itself, so that is what its AOF and its replicas get.
#[test]
fn an_aof_of_verbatim_commands_loads_even_over_maxmemory() {
    let mut server = Launch::weir().config("appendonly yes\nmaxmemory 1").prepare();
    let call = redis::cmd("CL.THROTTLE").arg("k").arg(&[9, 1, 3_600]).get_packed_command();
    std::fs::write(server.path("appendonly.aof"), call.repeat(3)).unwrap();
    server.restart();
    server.client().expect("CL.THROTTLE k 9 1 3600 0", "[0, 10, 7, -1, ~10800]");
}
