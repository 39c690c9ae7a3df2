//! `CL.STATS`, `CL.TOP` and `INFO weir`.

use crate::harness::{Client, Server};

#[test]
fn statistics_match_a_known_workload() {
    let (_server, mut client) = Server::with_client();
    let workload = [
        (5, "CL.THROTTLE t 5 1 86400 2"),
        (1, "CL.THROTTLE t 5 1 86400 0"),
        (4, "CL.INCR c 3 MAX 10"),
        (2, "CL.MINCR 2 c d 1 10 5 none"),
        (7, "CL.TAKE a '@api total 10' COST 2"),
        (2, "CL.PEEK a '@api total 10'"),
        (3, "CL.TAKE s '@trial total 1 shadow'"),
        (2, "CL.TAKE o 9/1d COST 4 ID once"),
        (2, "CL.MTAKE 2 m n '@api total 1' 1 '@trial 9/1d' 3"),
        (1, "CL.TAKE c '@api 1/s'"),
    ];
    for (times, line) in workload {
        client.pipeline(vec![line.to_owned(); times]);
    }
    client.expect(
        "CL.STATS",
        "[(throttle), [allowed, 3, refused, 2, shadowed, 0, units, 6],
          (counter), [allowed, 5, refused, 2, shadowed, 0, units, 15],
          (other), [allowed, 2, refused, 0, shadowed, 0, units, 4],
          api, [allowed, 6, refused, 3, shadowed, 0, units, 11],
          trial, [allowed, 2, refused, 0, shadowed, 2, units, 4]]",
    );
    let totals = ["allowed", "refused", "shadowed", "units", "version"];
    let totals = totals.map(|field| client.info("weir", &format!("weir_{field}")));
    assert_eq!(totals, ["18", "7", "2", "40", env!("CARGO_PKG_VERSION")]);
    client.script(
        "CL.TOP => [[a, 2], [c, 2], [t, 2], [m, 1]]
         CL.TOP 1 => [[a, 2]]
         CL.TOP many !! n must be
         CL.STATS ALL !! unknown option
         CL.STATS RESET => OK
         CL.TOP => []
         CL.TAKE a '@api total 10'",
    );
    assert_eq!(client.info("weir", "weir_refused"), "1");
    assert!(
        client.ok("CL.STATS").field("api").is("[allowed, 0, refused, 1, shadowed, 0, units, 0]")
    );
}

/// Runs `body` in Lua for each n from 1 to a million, which spares the test as many round trips.
fn a_million_times(client: &mut Client, body: &str) {
    for first in (1..1_000_000).step_by(5_000) {
        let script = format!("for n = ARGV[1], ARGV[1] + 4999 do {body} end");
        assert!(client.run_words(&["EVAL", &script, "0", &first.to_string()]).is("nil"));
    }
}

#[test]
fn top_finds_ten_heavy_keys_among_a_million_names_in_under_two_megabytes() {
    let (_server, mut client) = Server::with_client();
    let used = |client: &mut Client| client.info("memory", "used_memory").parse::<i64>().unwrap();
    let before = used(&mut client);
    // The longest names, texts and keys, each refused once, and one call in a hundred on a heavy key.
    a_million_times(
        &mut client,
        "local name = string.format('%064d', n)
         redis.call('CL.TAKE', string.rep(name, 5), '@' .. name .. ' total 0' .. string.rep(' ', 430))
         if n % 100 == 0 then redis.call('CL.THROTTLE', 'heavy' .. n / 100 % 10, -1, 1, 1) end",
    );
    let grown = used(&mut client) - before;
    assert!(grown < 2_000_000, "{grown} bytes");

    let top = client.ok("CL.TOP");
    let mut keys: Vec<_> = top.items().iter().map(|row| row[0].to_string()).collect();
    keys.sort();
    assert!(keys.into_iter().eq((0..10).map(|n| format!("heavy{n}"))), "{top}");
    let stats = client.ok("CL.STATS");
    assert_eq!(stats.items().len(), 2 * (1_024 + 3));
    assert_eq!(stats.field("(other)").field("refused").int(), 1_000_000 - 1_024);
}

#[test]
fn top_by_units_finds_ten_heavy_keys_among_a_million_in_bounded_memory() {
    let (_server, mut client) = Server::with_stopped_clock();
    let used = |client: &mut Client| client.info("memory", "used_memory").parse::<i64>().unwrap();
    let before = used(&mut client);
    // Five keys are heavy by their many calls, and five by one large call each.
    a_million_times(
        &mut client,
        "redis.call('CL.TAKE', string.rep(string.format('%030d', n), 10), 'off', 'COST', n % 9)
         if n % 1000 == 0 then redis.call('CL.TAKE', 'heavy' .. n / 1000 % 5, 'off', 'COST', 12) end
         if n % 200000 == 0 then redis.call('CL.TAKE', 'heavy' .. n / 200000 + 4, 'off', 'COST', 999) end",
    );
    assert!(used(&mut client) - before < 500_000);
    let top = client.ok("CL.TOP BY UNITS");
    let mut keys: Vec<_> = top.items().iter().map(|row| row[0].to_string()).collect();
    keys.sort();
    assert!(keys.into_iter().eq((0..10).map(|n| format!("heavy{n}"))), "{top}");
}

#[test]
fn units_go_on_moving_after_a_huge_step() {
    let (_server, mut client) = Server::with_client();
    client.script("CL.INCR wei 25000000000000000000 BIG\nCL.INCR small 7");
    assert_eq!(client.info("weir", "weir_units"), "1000000000000007");
}

#[test]
fn peeks_and_errors_use_up_no_row() {
    let (_server, mut client) = Server::with_client();
    client.pipeline((0..1_024).map(|n| format!("CL.PEEK k '@peeked{n} 1/s'")));
    client.pipeline((0..1_024).map(|n| format!("CL.TAKE k '@wrong{n} concurrent 1'")));
    client.ok("CL.TAKE k '@api 1/s'");
    let stats = client.ok("CL.STATS");
    assert!(stats.items().len() == 2 * 4 && stats.field("api").field("allowed").is("1"));
}

#[test]
fn refusals_are_told_apart_by_their_reason() {
    let (_server, mut client) = Server::with_client();
    let take = "CL.TAKE k '@login 1/1h lockout=2h'";
    client.script(&format!(
        "{take}\n{take}\nCL.TAKE k '@login 1/1h'\nCL.TAKE k '@login 1/1h'\n{take} COST 2\nCL.SUSPEND k 1h
         {take}\n{take}\n{take}\nCL.STATS RESET REASONS !! only one"
    ));
    assert!(
        client.ok("CL.STATS").field("login").is("[allowed, 1, refused, 7, shadowed, 0, units, 1]")
    );
    let reasons = client.ok("CL.STATS REASONS");
    assert!(
        reasons.field("login").is("[limited, 2, locked, 1, suspended, 3, other, 1]"),
        "{reasons}"
    );
}
