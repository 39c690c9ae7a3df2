use crate::servers::{Cluster, Server};
use crate::support::{KEYS, run, take_on_each_shard};
use serde_json::json;

/// The lines, without the times of day, which come from this machine's clock.
fn explain(server: &Server, line: &str) -> Vec<String> {
    let done = run(&server.url(), &format!("explain {line}"));
    assert_eq!((done.code, &done.err[..]), (0, ""));
    let lines = done.lines().into_iter().filter(|line| !line.is_empty());
    lines.map(|line| line.split(", at 2").next().unwrap().into()).collect()
}

#[test]
fn it_names_the_rule_that_refuses_and_shows_each_rules_use() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.CREDIT k '100/m and fixed 10/h and 2/d shadow' 5");
    client.ok("CL.TAKE k '100/m and fixed 10/h and 2/d shadow' COST 15");
    assert_eq!(
        explain(&server, "k"),
        [
            "k is refused now: too little is left of fixed 10/1h.",
            "It can pass in 1h",
            "RULE USED LIMIT LEFT RESETS",
            "gcra 100/1m 15 100 85 in 9s",
            "fixed 10/1h 15 15 0 in 1h",
            "gcra 2/1d shadow 0 2 2 now",
            "Its limit includes a credit of 5 units.",
            "This goes by the rules that the key last stored. If the application's limit has",
            "changed since, give it to weir-cli explain with --limit.",
        ]
    );
    let object = run(&server.url(), "explain k --json").json();
    assert_eq!(
        json!([object["refused"], object["reason"], object["refusing_rules"], object["wait_ms"]]),
        json!([true, "limited", ["fixed 10/1h"], 3_600_000])
    );
    assert_eq!(
        explain(&server, "k --cost 50")[..2],
        [
            "A cost of 50 on k is refused now: that is more than fits in fixed 10/1h.",
            "Waiting won't help."
        ]
    );
    client.ok("CL.POLICY SET api 'fixed 20/h'");
    assert_eq!(explain(&server, "k --limit '@api 1/s'")[0], "k is allowed now.");
}

#[test]
fn a_lock_a_suspension_and_an_override_are_told_with_their_ends() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.TAKE k 'fixed 2/m lockout=10m' COST 2");
    server.set_clock(120_000);
    let lines = explain(&server, "k");
    assert_eq!(lines[..2], ["k is refused now: it is locked out.", "It can pass in 8m"]);
    assert_eq!(lines[4], "Its lock ends in 8m");

    client.ok("CL.OVERRIDE k SET 50/h FOR 1d");
    assert_eq!(explain(&server, "k")[0], "k is allowed now.");
    client.expect("CL.TAKE k 'fixed 2/m lockout=10m'", "[0, 50, 49, 0, 72000, 1, ok]");
    client.ok("CL.SUSPEND k FOREVER");
    let lines = explain(&server, "k");
    assert_eq!(lines[..2], ["k is refused now: it is suspended.", "Waiting won't help."]);
    assert_eq!(
        lines[3..5],
        ["gcra 50/1h 1 50 49 in 1m 12s", "Its suspension lasts until CL.RESUME ends it."]
    );
    assert_eq!(lines.last().unwrap(), "Its override, gcra 50/1h, ends in 1d");
}

#[test]
fn several_overrides_are_told_in_the_order_in_which_they_would_be_deleted() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.TAKE k 10/h");
    for own in ["30/h", "x3", "60/h FOR 1h"] {
        client.ok(&format!("CL.OVERRIDE k SET {own}"));
    }
    let told = || {
        Vec::from_iter(
            explain(&server, "k").into_iter().filter(|line| line.starts_with("Its override")),
        )
    };
    let mut expected = vec![
        "Its override, gcra 60/1h, ends in 1h",
        "Its override, x3, lasts until CL.OVERRIDE DEL ends it.",
        "Its override, gcra 30/1h, lasts until CL.OVERRIDE DEL ends it.",
    ];
    while !expected.is_empty() {
        assert_eq!(told(), expected);
        client.ok("CL.OVERRIDE k DEL");
        expected.remove(0);
    }
}

#[test]
fn a_factor_counts_once_whether_or_not_a_call_has_come_since_it_changed() {
    let (server, mut client) = Server::with_stopped_clock();
    let figures = |line: &str| {
        let object = run(&server.url(), &format!("explain {line} --json")).json();
        let rules = object["rules"].as_array().unwrap().iter();
        json!([object["reason"], Vec::from_iter(rules.map(|rule| &rule["limit"]))])
    };
    let take = "CL.TAKE k '20/h and calendar 100/month' COST 20";
    client.ok(take);
    client.ok("CL.OVERRIDE k SET x2");
    assert_eq!(figures("k"), json!(["ok", [40, 200]]));
    client.ok(take);
    assert_eq!(figures("k"), json!(["limited", [40, 200]]));
    client.ok("CL.OVERRIDE k SET x3");
    assert_eq!(figures("k"), json!(["ok", [60, 300]]));
    client.ok("CL.OVERRIDE k SET x2 FOR 1h");
    client.ok(&take.replace("COST 20", "COST 1"));
    assert_eq!(figures("k"), json!(["ok", [120, 600]]));
    client.ok("CL.OVERRIDE k DEL");
    assert_eq!(figures("k"), json!(["ok", [60, 300]]));
    client.ok("CL.POLICY SET pro 50/h");
    client.ok("CL.OVERRIDE k SET @pro");
    assert_eq!(figures("k"), json!(["ok", [150, 300]]));
    client.ok("CL.OVERRIDE k DEL");
    client.ok("CL.OVERRIDE k DEL");
    assert_eq!(figures("k"), json!(["limited", [20, 100]]));

    client.ok("CL.TAKE login 'sliding 3/15m lockout=30m' COST 3");
    client.ok("CL.OVERRIDE login SET x2");
    assert_eq!(figures("login"), json!(["locked", [6]]));
    client.ok("CL.OVERRIDE unused SET x2");
    assert_eq!(explain(&server, "unused")[0], "unused is allowed now.");
    client.ok("CL.OVERRIDE unused SET off");
    assert_eq!(explain(&server, "unused")[0], "unused is allowed now: its limit is off.");
}

#[test]
fn a_key_that_was_refused_under_rules_that_it_never_stored_is_allowed_only_with_a_doubt() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.TAKE k 'fixed 20/h' COST 10");
    assert!(!explain(&server, "k").concat().contains("--limit"));
    assert!(!client.ok("CL.TAKE k 'fixed 10/h'").is_allowed());
    assert!(explain(&server, "k").last().unwrap().contains("--limit"));
}

#[test]
fn the_rules_of_an_override_that_has_ended_are_marked_so() {
    let (server, mut client) = Server::with_stopped_clock();
    let reports = || [explain(&server, "k").concat(), run(&server.url(), "usage k").out];
    let is_marked = |report: String| report.contains("an override that has ended");
    client.ok("CL.OVERRIDE k SET 'fixed 500/h' FOR 1s");
    client.ok("CL.TAKE k 'fixed 10/h' COST 5");
    assert_eq!(reports().map(is_marked), [false; 2]);
    server.set_clock(2_000);
    assert_eq!(reports().map(is_marked), [true; 2]);
    client.ok("CL.TAKE k 'fixed 10/h'");
    assert_eq!(reports().map(is_marked), [false; 2]);
}

#[test]
fn a_limit_that_is_wholly_on_trial_refuses_nobody() {
    let (server, mut client) = Server::with_stopped_clock();
    for (key, limit) in [("rate", "10/h shadow"), ("login", "fixed 10/h lockout=1d shadow")] {
        client.ok(&format!("CL.TAKE {key} '{limit}' COST 10"));
        let verdict = format!("{key} is allowed now, but a rule on trial would refuse it.");
        assert_eq!(explain(&server, key)[0], verdict);
        assert!(run(&server.url(), &format!("usage {key}")).out.contains("10/1h shadow"));
    }
}

#[test]
fn a_lock_that_the_calls_pass_over_refuses_nobody() {
    let (server, mut client) = Server::with_stopped_clock();
    let take = "CL.TAKE k '@login sliding 3/15m lockout=30m' COST 3";
    let is_shown_locked = || run(&server.url(), "usage k").out.contains("locked");
    client.ok(take);
    assert!(is_shown_locked());
    server.set_clock(1_000);
    client.ok("CL.POLICY SET login 'sliding 10/15m'");
    assert!(client.ok(take).is_allowed());
    assert_eq!(explain(&server, "k")[0], "k is allowed now.");
    assert!(!is_shown_locked());
}

#[test]
fn a_suspension_hides_no_rules_use_or_debt() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.TAKE k '10/m and fixed 100/h' COST 12 FORCE");
    client.ok("CL.SUSPEND k 2h");
    assert_eq!(
        explain(&server, "k")[3..5],
        ["gcra 10/1m 12 10 0 in 1m 12s", "fixed 100/1h 12 100 88 in 1h"]
    );
}

#[test]
fn holds_are_listed() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.STOCK seats SET 5");
    client.ok("CL.TAKE seats stock COST 3");
    client.run_words(&["CL.TAKE", "seats", "stock", "COST", "2", "ID", "a\x1b", "HOLD", "5m"]);
    let lines = explain(&server, "seats");
    assert_eq!(
        lines[..2],
        ["seats is refused now: too little is left of stock.", "The next hold expires in 5m"]
    );
    assert_eq!(
        lines[4..],
        ["It has sold 3 units.", "It has 2 units in 1 hold.", "ID UNITS EXPIRES", r"a\x1b 2 in 5m"]
    );
    client.ok("CL.TAKE pool 'concurrent 2' ID job HOLD 1m");
    assert_eq!(
        explain(&server, "pool")[..3],
        ["pool is allowed now.", "RULE USED LIMIT LEFT RESETS", "concurrent 2 1 2 1 in 1m"]
    );
}

#[test]
fn a_key_that_has_no_limit_says_what_it_is() {
    let (server, mut client) = Server::with_client();
    client.pipeline(["CL.INCR count 7", "LPUSH list x", "CL.SUSPEND banned 1h"].map(String::from));
    assert_eq!(explain(&server, "count")[0], "count holds the number 7.");
    assert_eq!(explain(&server, "none")[0], "There is no key none now.");
    assert_eq!(explain(&server, "none --limit stock")[0], "none is refused now: it has no stock.");
    assert_eq!(explain(&server, "banned")[0], "banned is refused now: it is suspended.");
    for unused in ["banned", "none --limit 5/s"] {
        assert!(explain(&server, unused).concat().contains("Nothing is counted under this key"));
    }
    client.ok("CL.TAKE banned 5/s");
    client.ok("CL.CREDIT funded wallet 9");
    client.ok("CL.TAKE lowered 100/h COST 30");
    for known in ["banned", "funded", "lowered --limit 10/h"] {
        assert!(!explain(&server, known).concat().contains("Nothing is counted under this key"));
    }
    assert_eq!(
        run(&server.url(), "explain none --json").json(),
        json!({ "key": "none", "type": "missing", "recent_refusals": [] })
    );
    run(&server.url(), "explain list").failed_with("can't explain list");
}

#[test]
fn it_finds_a_key_on_any_shard() {
    let cluster = Cluster::start(3, 0);
    take_on_each_shard(&cluster, "total 1");
    for key in KEYS {
        assert_eq!(
            run(&cluster.url(), &format!("explain {key} --json")).json()["reason"],
            "limited"
        );
    }
}
