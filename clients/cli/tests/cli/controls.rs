use crate::servers::{Cluster, Launch, Server};
use crate::support::run;
use serde_json::json;

#[test]
fn the_controls_of_every_shard_are_listed_with_the_first_to_end_on_top() {
    let cluster = Cluster::start(3, 0);
    assert_eq!(run(&cluster.url(), "controls").out, "No suspended or overridden key was found.\n");
    cluster.nodes[0].client().ok("CL.SUSPEND b FOREVER");
    cluster.nodes[0].client().ok("CL.OVERRIDE b SET 5/s FOR 2h");
    cluster.nodes[1].client().run_words(&[&b"CL.SUSPEND"[..], b"{c}\x1b\xff", b"1h"]);
    cluster.nodes[2]
        .client()
        .pipeline(["CL.TAKE a 1/h", "SET {a}1 5", "LPUSH {a}2 x"].map(String::from));

    let lines = run(&cluster.url(), "controls").lines();
    assert_eq!([&lines[0], &lines[3]], ["KEY CONTROL ENDS", "b suspended never"]);
    assert!(lines[1].starts_with(r"{c}\x1b\xff suspended in "), "{lines:?}");
    assert!(lines[2].starts_with("b override gcra 5/1s in ") && lines.len() == 4, "{lines:?}");
    let rows = run(&cluster.url(), "controls 'b*' --json").json();
    assert_eq!(
        rows[1],
        json!({ "key": "b", "control": "suspended", "limit": null, "ends_in_ms": null })
    );
    assert!((7_000_000..=7_200_000).contains(&rows[0]["ends_in_ms"].as_u64().unwrap()), "{rows}");
}

#[test]
fn each_override_of_a_key_is_listed() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.OVERRIDE k SET 30/h");
    client.ok("CL.OVERRIDE k SET x2 FOR 1h");
    let lines = run(&server.url(), "controls").lines();
    assert!(lines[1].starts_with("k override x2 in 1h"), "{lines:?}");
    assert_eq!(lines[2..], ["k override gcra 30/1h never"]);
}

#[test]
fn a_server_without_the_module_does_not_pass_for_one_without_controls() {
    run(&Launch::plain().start().url(), "controls").failed_with("doesn't have the Weir module");
}
