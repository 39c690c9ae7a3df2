use crate::servers::{Cluster, Server, address_of, calls};
use crate::support::{Terminal, run};
use serde_json::json;

#[test]
fn the_fullest_keys_come_first_and_others_are_counted() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.TAKE user:half 'fixed 2000/1h' COST 1000
         CL.TAKE user:debt 'total 10' COST 15 FORCE
         CL.TAKE user:low 'total 1000' COST 999
         CL.TAKE user:idle 'total 1000'
         CL.TAKE other 'total 1'
         CL.INCR user:counter
         SET user:text hello
         LPUSH user:list a",
    );
    let all = run(&server.url(), "usage user:*");
    let expected = [
        "FULL USED LIMIT RESET KEY RULE",
        "150% 15 10 never user:debt total 10",
        "99% 999 1,000 never user:low total 1000",
        "50% 1,000 2,000 01:00:00 user:half fixed 2000/1h",
        "0% 1 1,000 never user:idle total 1000",
    ];
    assert_eq!(all.lines(), expected);
    assert_eq!(all.err, "Keys that match but have no quota to show: 3\n");

    let rows = run(&server.url(), "usage user:* --over 50% --json").json();
    let half = json!({
        "key": "user:half", "percent": 50.0, "used": 1000, "limit": 2000, "remaining": 1000,
        "reset_ms": 3_600_000, "rule": "fixed 2000/1h", "override": null, "rolled_over": 0,
        "credits": [], "history": [],
    });
    assert_eq!((rows.as_array().unwrap().len(), &rows[2]), (3, &half));
    assert_eq!(run(&server.url(), "usage nobody:* --json").json(), json!([]));
}

#[test]
fn keys_are_any_bytes_and_reach_the_output_as_text() {
    let (server, mut client) = Server::with_client();
    for key in [&b"a\x1b[2J\r\n\xc2\x9b"[..], b"b\xff\\"] {
        assert!(client.run_words(&[b"CL.TAKE", key, b"total 1"]).is_allowed());
    }
    let table = run(&server.url(), "usage *").lines();
    assert_eq!(
        table[1..],
        [r"100% 1 1 never a\x1b[2J\x0d\x0a\xc2\x9b total 1", r"100% 1 1 never b\xff\\ total 1"]
    );
    let rows = run(&server.url(), "usage * --json").json();
    assert_eq!(rows[0]["key"], "a\x1b[2J\r\n\u{9b}");
    assert_eq!((&rows[1]["key"], &rows[1]["key_hex"]), (&json!(r"b\xff\\"), &json!("62ff5c")));
}

#[test]
fn a_cluster_is_scanned_in_short_steps_and_a_dead_shard_is_named() {
    let mut cluster = Cluster::start_with(3, 1, || {
        crate::servers::Launch::weir().config("cluster-require-full-coverage no")
    });
    let mut own = Vec::new();
    for node in &cluster.nodes[..3] {
        let replies =
            node.client().pipeline((0..6_000).map(|key| format!("CL.TAKE user:{key} 'total 9'")));
        own.push(replies.iter().filter(|reply| !reply.is_error()).count());
    }
    let url = cluster.url();
    let found = |run: &crate::support::Run| run.json().as_array().unwrap().len();
    assert_eq!(found(&run(&url, "usage user:* --json")), 6_000);
    for (node, own) in cluster.nodes.iter().zip(&own) {
        assert_eq!((calls(node, "cl.info"), calls(node, "keys")), (*own as u64, 0));
        assert!(calls(node, "scan") * 250 > *own as u64);
    }
    let screen = Terminal::start(&url, "usage 'user:*'").read_until("FULL");
    assert!(screen.contains("Scanning"), "{screen}");

    cluster.nodes[2].kill();
    let rest = run(&url, "usage user:* --json");
    assert_eq!(found(&rest), own[0] + own[1]);
    assert!(
        rest.err.contains(&format!("primary {} is down", address_of(&cluster.nodes[2]))),
        "{rest:?}"
    );
}

#[test]
fn a_user_who_may_not_read_the_keys_gets_an_error_and_no_empty_list() {
    let (server, mut client) = Server::with_client();
    client.script("CL.TAKE k 9/h\nACL SETUSER ops on >pw ~* +scan +info");
    let denied = run(&server.url(), "usage * --json --user ops --password pw");
    assert!(
        denied.code == 2 && denied.out.is_empty() && denied.err.contains("NOPERM"),
        "{denied:?}"
    );
}

#[test]
fn a_keys_quota_is_its_longest_rule() {
    let (server, mut client) = Server::with_stopped_clock();
    let take = |key, cost| {
        format!("CL.TAKE {key} '10/s and calendar 1000/month and 5/400d shadow' COST {cost} FORCE")
    };
    client.ok(&take("near", 952));
    server.set_clock(200_000);
    for line in [take("rushed", 10), take("banned", 1), "CL.SUSPEND banned 1h".into()] {
        client.ok(&line);
    }
    let stats = client.ok("CL.STATS");
    let rows = run(&server.url(), "usage * --over 80").lines();
    assert!(rows.len() == 3 && rows[1].starts_with("100% 1 1,000 "), "{rows:?}");
    assert!(rows[1].ends_with(" (suspended)") && !rows[2].ends_with(')'), "{rows:?}");
    assert!(rows[2].starts_with("95% 952 1,000 ") && rows[2].contains(" near "), "{rows:?}");
    assert_eq!(client.ok("CL.STATS"), stats);
}

#[test]
fn a_quota_is_under_the_overrides_that_the_key_has_now() {
    let (server, mut client) = Server::with_stopped_clock();
    let figures = || {
        let rows = run(&server.url(), "usage k --json").json();
        json!([rows[0]["used"], rows[0]["limit"], rows[0]["remaining"]])
    };
    client.ok("CL.OVERRIDE k SET x2 FOR 1m");
    client.ok("CL.TAKE k '80/m and calendar 100/day' COST 150");
    assert_eq!(figures(), json!([150, 200, 50]));
    server.set_clock(61_000);
    assert_eq!(figures(), json!([150, 100, 0]));
    client.ok("CL.OVERRIDE k SET 'calendar 500/day'");
    assert_eq!(figures(), json!([150, 500, 350]));
    client.ok("CL.SUSPEND k 1h");
    assert_eq!(figures(), json!([150, 500, 0]));

    client.ok("ACL SETUSER ops on >pw ~* +scan +info +cl.info");
    let without_peek = run(&server.url(), "usage * --user ops --password pw");
    assert!(without_peek.code == 0 && without_peek.err.contains("CL.PEEK: 1"), "{without_peek:?}");
}

#[test]
fn a_server_without_the_module_is_an_error() {
    let server = crate::servers::Launch::plain().start();
    let run = run(&server.url(), "usage *");
    assert!(run.code == 2 && run.out.is_empty() && run.err.contains("Weir module"), "{run:?}");
}
