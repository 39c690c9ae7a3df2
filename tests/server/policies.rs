//! One table of policies, by three routes.

use crate::harness::{Launch, Server};

#[test]
fn a_policy_from_any_route_governs_the_next_call_and_shows_in_the_others() {
    let server =
        Launch::with_load_arguments("policy api \"total 1\" policy login \"sliding 5/15m\"")
            .start();
    let mut client = server.client();
    client.script(
        "CL.POLICY LIST => [api, total 1, login, sliding 5/15m]
         CL.TAKE k '@api 100/1m' => [0, 1, 0, 0, -1, 1, ok]
         cl.policy set @api ' Total   3 ' => OK
         CL.POLICY GET api => Total 3
         CL.TAKE k @api MAXWAIT 1s => [0, 3, 1, 0, -1, 1, ok]
         CL.TAKE k '@API total 9' => [0, 9, 6, 0, -1, 1, ok]
         CL.TAKE sale '@api stock' => [1, 0, 0, -1, -1, 0, missing]",
    );
    if Launch::is_at_least([7, 0]) {
        client.script(
            "CONFIG GET weir.policies => [weir.policies, api=Total 3; login=sliding 5/15m]
             CONFIG SET weir.policies 'api = total 7; login=off'
             CL.POLICY LIST => [api, total 7, login, off]
             CL.PEEK k @api => [0, 7, 4, 0, -1, 0, ok]",
        );
    }
    client.script(
        "CL.POLICY DEL api => 1
         CL.POLICY DEL api => 0
         CL.POLICY GET api => nil
         CL.TAKE k @api !! no policy api
         CL.TAKE k '@api total 5' => [0, 5, 1, 0, -1, 1, ok]",
    );
}

#[test]
fn config_rewrite_and_a_restart_keep_the_table() {
    let mut server = Launch::with_load_arguments(
        "policy kept \"100 per minute burst=5\" policy gone 1/s policy edited 2/s",
    )
    .start();
    let mut client = server.client();
    client.script("CL.POLICY DEL gone\nCL.POLICY SET edited 'calendar 9/month tz=+08:00'");
    assert!(
        client.run_words(&["CL.POLICY", "SET", "added", "fixed\r\n5/1s\u{2028}shadow\t"]).is("OK")
    );
    // Redis 6.2 has no module settings, so there a restart goes back to the load arguments.
    let expected = match Launch::is_at_least([7, 0]) {
        true => {
            "[added, fixed 5/1s shadow, edited, calendar 9/month tz=+08:00, kept, 100 per minute burst=5]"
        }
        false => "[edited, 2/s, gone, 1/s, kept, 100 per minute burst=5]",
    };
    for _ in 0..2 {
        server.client().ok("CONFIG REWRITE");
        server.restart();
        server.client().expect("CL.POLICY LIST", expected);
    }
}

#[test]
fn a_bad_policy_names_its_fault_and_changes_nothing() {
    let (_server, mut client) = Server::with_client();
    client.ok("CL.POLICY SET api 5/1s");
    let info = client.ok("INFO weir");
    client.script(
        "CL.POLICY SET api 5/1 !! '1' needs a unit
         CL.POLICY SET api stock !! can't be stock
         CL.POLICY SET api fixed 5/1s !! put it in quotes
         CL.POLICY SET 'a b' 5/1s !! can't be 'a b'
         CL.POLICY PUT api !! 'PUT'
         CL.POLICY GET !! usage: CL.POLICY SET name limit
         CL.POLICY HELP => [CL.POLICY SET name limit | GET name | DEL name | LIST]",
    );
    for text in ["a\r\nweir_allowed:9", "a\"\nport 1", "a;b=off", "a\0", "%s%n", "a#"] {
        assert!(client.run_words(&["CL.POLICY", "SET", text, "off"]).is_error());
        assert!(client.run_words(&["CL.POLICY", "SET", "api", &format!("off {text}")]).is_error());
        assert!(client.run_words(&["CL.TAKE", "k", &format!("@{text} off")]).is_error());
    }
    if Launch::is_at_least([7, 0]) {
        client.expect_error(
            "CONFIG SET weir.policies 'new=1/s; api=5/1'",
            "policy api: bad limit '5/1'",
        );
    }
    client.expect("CL.POLICY LIST", "[api, 5/1s]");
    assert_eq!(client.ok("INFO weir"), info);

    let replies = client.pipeline((0..1_024).map(|n| format!("CL.POLICY SET p{n} off")));
    assert!(
        replies[1_022].is("OK") && replies[1_023].to_string().contains("at most 1024 policies")
    );
    client.expect("CL.POLICY SET api 6/1s", "OK");
}

#[test]
fn the_digest_shows_drift_between_nodes() {
    let (_server, mut one) = Server::with_client();
    let other = Launch::with_load_arguments("policy api 100/60s").start();
    let digest = other.client().info("weir", "weir_policy_digest");
    assert_ne!(one.info("weir", "weir_policy_digest"), digest);
    one.ok("CL.POLICY SET api 'gcra 100 per minute'");
    assert_eq!(one.info("weir", "weir_policy_digest"), digest);
    assert_eq!(one.info("weir", "weir_policies"), "1");
}

#[test]
fn each_change_of_a_policy_is_logged_with_its_user() {
    let (server, mut client) = Server::with_client();
    client.script(
        "ACL SETUSER ops on nopass ~* +@all\nAUTH ops any
         CL.POLICY SET api 1/s\nCL.POLICY SET api 1/s\nCL.POLICY SET api 2/s\nCL.POLICY DEL api
         CL.SHARE weir:policies SET login 3/s\nHSET weir:policies login 4/s",
    );
    for change in [
        "node policy api changed from none to '1/s' by user 'ops'",
        "node policy api changed from '1/s' to '2/s' by user 'ops'",
        "node policy api changed from '2/s' to none by user 'ops'",
        "shared policy login changed from none to '3/s' by user 'ops'",
        "shared policy login changed from '3/s' to '4/s'\n",
    ] {
        server.await_log(change);
    }
    assert_eq!(server.log().matches("changed from").count(), 5);
    if Launch::is_at_least([7, 0]) {
        client.ok("CONFIG SET weir.policies api=off");
        server.await_log("node policy api changed from none to 'off'");
    }
}
