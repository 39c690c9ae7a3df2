use crate::servers::{Cluster, Server, calls, eventually};
use crate::support::{Input, Run, run};
use serde_json::json;

fn policies(url: &str, action: &str, yaml: &str) -> Run {
    let file = Input::of(yaml);
    run(url, &format!("policies {action} {file}"))
}

#[test]
fn a_file_reaches_every_node_and_is_compared_by_meaning() {
    let cluster = Cluster::start(3, 0);
    let url = cluster.url();
    let mut owner = cluster.owner_of("weir:policies").client();
    owner.ok("CL.SHARE weir:policies SET api 5/s");
    owner.ok("CL.SHARE weir:policies SET old 1/s");
    let file =
        "\u{feff}# Limits\r\napi: &usual 10/s and 1000/h\r\n\r\n007: off\r\n\"@web\": *usual\r\n";
    let diff = policies(&url, "diff", file);
    let lines = [
        "+ 007: off",
        "~ api: 5/s -> 10/s and 1000/h",
        "- old: 1/s",
        "+ web: 10/s and 1000/h",
        "4 differences from the file.",
    ];
    assert_eq!((diff.code, diff.lines()), (1, lines.map(String::from).into()));

    let applied = policies(&url, "apply", file);
    assert_eq!(
        (applied.code, &applied.err[..]),
        (0, "Not in the file, and kept without --prune: old\n")
    );
    for node in &cluster.nodes {
        node.client().await_reply("CL.POLICY GET web", "10/s and 1000/h");
    }
    assert_eq!(policies(&url, "diff", file).code, 1);
    let pruned = policies(&url, "apply --prune --json", file).json();
    assert_eq!(
        json!([pruned[0]["name"], pruned[0]["change"], pruned[1]]),
        json!(["old", "delete", null])
    );

    let respelled =
        "{web: '1k per hour, 10 a second', api: gcra 10/1s; 1000/60m, '007': unlimited}";
    assert_eq!(policies(&url, "diff --json", respelled).json(), json!([]));
    let export = run(&url, "policies export").out;
    assert_eq!(export, "\"007\": \"off\"\napi: 10/s and 1000/h\nweb: 10/s and 1000/h\n");
    for file in [export, run(&url, "policies export --json").out] {
        assert_eq!(policies(&url, "diff", &file).code, 0);
    }
}

#[test]
fn a_bad_file_names_its_line_and_changes_nothing() {
    let (server, mut client) = Server::with_client();
    client.ok("CL.SHARE weir:policies SET api 5/s");
    let too_many: String = (0..1_024).map(|n| format!("p{n}: 1/s\n")).collect();
    for (rest, words) in [
        ("b: 100/60", "line 3: policy b: bad limit '100/60': '60' needs a unit"),
        ("b:\n\nc: 1/s", "line 3: policy b: bad limit '': it is empty"),
        ("b: stock", "line 3: policy b: a policy can't be stock"),
        ("a b: 1/s", "line 3: a name is"),
        ("'@api': 2/s", "line 3: the policy api is on line 1 too"),
        ("b: [1/s, 9/m]", "line 3: the limit of b must be text"),
        ("@b: 1/s", "line 3: this isn't YAML"),
        ("---\nb: 1/s", "line 4: the file must be one map"),
        ("\0b: 1/s", "zero byte"),
        (&too_many, "line 1026: at most 1024"),
    ] {
        policies(&server.url(), "apply --prune", &format!("api: 9/s\n\n{rest}\n"))
            .failed_with(words);
    }
    policies(&server.url(), "apply --prune", "# Nothing\n").failed_with("the file is empty");
    policies(&server.url(), "diff", "api=9/s\n").failed_with("line 1: write a name and a limit");
    policies(&server.url(), "apply", &too_many).failed_with("nothing was changed: at most 1024");
    assert_eq!(run(&server.url(), "policies export").out, "api: 5/s\n");
    assert_eq!(policies(&server.url(), "apply --prune", &too_many).code, 0);
    assert_eq!(policies(&server.url(), "diff", &too_many).code, 0);
}

#[test]
fn a_user_who_lacks_one_command_changes_nothing() {
    let (server, mut client) = Server::with_client();
    client.ok("HSET weir:policies @junk 1/s");
    for command in ["multi", "exec", "hdel", "cl.share"] {
        client.ok(&format!("ACL SETUSER ops reset on >pw ~* +@all -{command}"));
        let denied =
            policies(&server.url(), "apply --prune --user ops --password pw", "a: 1/s\nb: 2/s");
        denied.failed_with("nothing was changed");
        client.expect("HKEYS weir:policies", "[@junk]");
    }
}

#[test]
fn a_change_by_somebody_else_meanwhile_stops_the_whole_file() {
    let (server, mut client) = Server::with_client();
    // While writes are paused, the program reads the policies and its transaction waits.
    client.ok("CLIENT PAUSE 90000 WRITE");
    let url = server.url();
    let applying = std::thread::spawn(move || policies(&url, "apply", "a: 1/s\nb: 2/s"));
    eventually("it has read the policies", || calls(&server, "multi") == 1);
    client.send_together(&["CLIENT UNPAUSE", "CL.SHARE weir:policies SET a 7/s"]);
    applying.join().unwrap().failed_with("somebody else changed");
    assert_eq!(run(&server.url(), "policies export").out, "a: 7/s\n");
}

#[test]
fn a_change_that_would_break_callers_is_warned_of() {
    let (server, mut client) = Server::with_client();
    client.ok("HSET weir:policies api 5/s jobs 'concurrent 2' gone 1/s pool 'concurrent 2'");
    let file = "api: concurrent 5\njobs: 9/s\nnew: 0/s\npool: concurrent 3\nquota: 5/1M";
    for action in ["diff", "apply --prune"] {
        let err = policies(&server.url(), action, file).err;
        let starts = [
            "the policy api becomes concurrent",
            "without the policy gone",
            "the policy jobs stops being",
            "the policy new has room for no",
            "in '5/1M'",
        ];
        assert_eq!(err.lines().count(), starts.len(), "{err}");
        assert!(
            err.lines()
                .zip(starts)
                .all(|(line, start)| line.starts_with(&format!("Warning: {start}"))),
            "{err}"
        );
    }
}

#[test]
fn entries_that_are_no_policies_are_mended_from_any_database() {
    let (server, mut client) = Server::with_client();
    let url = format!("{}?db=3", server.url());
    assert_eq!(run(&url, "policies export").out, "{}\n");
    client.run_words(&["HSET", "weir:policies", "api", "1/s", "@api", "2/s", "bad", "\x1b[2J"]);
    let export = run(&url, "policies export");
    assert_eq!((&export.out[..], export.err.matches("is no policy").count()), ("api: 1/s\n", 2));
    assert_eq!(policies(&url, "apply --prune", "api: 1/s\nbad: 3/s").code, 0);
    assert_eq!(
        run(&server.url(), "policies export --json").json(),
        json!({ "api": "1/s", "bad": "3/s" })
    );
    client.expect("HLEN weir:policies", "2");
}
