//! ACLs and cluster slots see every key, and administration is for administrators.

use crate::harness::{Cluster, Launch, Server};

const ON_TWO_KEYS: [&str; 7] = [
    "CL.MINCR 2 {keys} 1 none 1 none",
    "CL.MTAKE 2 {keys} 5/1h 1 5/1h 1 ID a HOLD 1h",
    "CL.MPEEK 2 {keys} 5/1h 1 5/1h 1",
    "CL.RENEW 2 {keys} a 1h",
    "CL.SETTLE 2 {keys} a 1 1",
    "CL.RELEASE 2 {keys} a",
    "CL.REFUND 2 {keys} a",
];

#[test]
fn key_patterns_cover_every_key() {
    let (server, mut admin) = Server::with_client();
    admin.ok("ACL SETUSER app on nopass +@all ~app:*");
    let mut app = server.client();
    app.ok("AUTH app any");
    for line in ON_TWO_KEYS {
        for keys in ["app:1 secret", "secret app:1"] {
            let line = line.replace("{keys}", keys);
            app.expect_error(&line, "NOPERM");
            app.expect_error(&format!("EVAL 'return redis.call(unpack(ARGV))' 0 {line}"), "");
            // A count that the server and the module might read differently.
            for count in [" +2 ", " 02 ", " ' 2' ", " 4294967298 "] {
                app.expect_error(&line.replacen(" 2 ", count, 1), "");
            }
        }
        admin.expect("DBSIZE", "0");
        app.ok(&line.replace("{keys}", "app:1 app:2"));
        admin.ok("FLUSHALL");
    }
    for line in [
        "THROTTLE secret 1 1 1",
        "INCR secret",
        "DECR secret",
        "TAKE secret 1/s",
        "PEEK secret 1/s",
        "STOCK secret SET 1",
        "INFO secret",
        "HOLDS secret",
        "SUSPEND secret 1s",
        "RESUME secret",
        "OVERRIDE secret DEL",
        "CREDIT secret 'total 1' 1",
        "RESET secret",
        "SHARE weir:policies DEL api",
    ] {
        app.expect_error(&format!("CL.{line}"), "NOPERM");
    }
}

#[test]
fn keys_in_two_slots_get_crossslot() {
    let cluster = Cluster::start(1, 0);
    let mut client = cluster.nodes[0].client();
    for line in ON_TWO_KEYS {
        client.expect_error(&line.replace("{keys}", "a b"), "CROSSSLOT");
        client.ok(&line.replace("{keys}", "{tag}a {tag}b"));
        client.ok("FLUSHALL");
    }
    // On Valkey 9.1, this makes every later call of a script or a module fail for a while.
    client.expect_error("EVAL 'return redis.call(unpack(ARGV))' 0 EXISTS a b", "");
    client.ok(&ON_TWO_KEYS[0].replace("{keys}", "{tag}a {tag}b"));
}

#[test]
fn an_application_can_take_but_not_administer_even_from_lua() {
    let (server, mut admin) = Server::with_client();
    admin.script("ACL SETUSER app on nopass ~* +@all -@dangerous\nCL.POLICY SET api 5/1d");
    let mut app = server.client();
    app.script("AUTH app any\nCL.TAKE k @api => [0, 5, 4, 0, *, 1, ok]\nCL.STATS");
    for line in [
        "CL.POLICY SET api off",
        "CL.POLICY DEL api",
        "CL.POLICY LIST",
        "CL.STATS RESET",
        "cl.stats reset",
        "CL.TOP",
        "CL.SHARE weir:policies SET api off",
    ] {
        app.expect_error(line, "NOPERM");
        app.expect_error(&format!("EVAL 'return redis.call(unpack(ARGV))' 0 {line}"), "");
        app.ok("MULTI");
        app.run(line);
        assert!(app.run("EXEC").to_string().contains("(error)"), "{line}");
    }
    admin.expect("CL.POLICY GET api", "5/1d");
    assert!(admin.ok("CL.STATS").field("api").field("allowed").is("1"));
    admin.ok("ACL SETUSER app -@all +cl.policy +cl.stats +cl.top");
    app.script("CL.POLICY DEL api => 1\nCL.STATS RESET => OK\nCL.TOP => []");
}

#[test]
fn no_spelling_of_the_rules_makes_an_application_an_administrator() {
    let (server, mut admin) = Server::with_client();
    for (rules, reply) in [
        ("+@all -@dangerous -@slow", "(error)"),
        ("+@all -@slow -@dangerous +get", "(error)"),
        ("+@all -@admin -@write -@slow", "(error)"),
        ("+@all -@dangerous +client +cluster +slowlog +latency +config|get", "(error)"),
        ("-@all +cl.stats +cl.policy|get", "(error)"),
        ("-@all +cl.stats +cl.policy|set", "OK"),
        ("+@all -flushall", "OK"),
        ("+@all -@pubsub", "OK"),
    ] {
        admin.ok(&format!("ACL SETUSER app reset on nopass ~* {rules}"));
        let mut app = server.client();
        app.ok("AUTH app any");
        for line in ["CL.POLICY SET z off", "CL.STATS RESET"] {
            assert!(app.run(line).to_string().starts_with(reply), "{rules}: {line}");
        }
    }
}

#[test]
fn a_read_only_script_changes_no_policy() {
    let (_server, mut client) = Server::with_client();
    let call = "'return redis.call(unpack(ARGV))' 0";
    client.ok("CL.POLICY SET api 1/s");
    for action in ["SET api off", "DEL api"] {
        client.expect_error(&format!("EVAL_RO {call} CL.POLICY {action}"), "");
        let flagged = "#!lua flags=no-writes\nreturn redis.call(unpack(ARGV))";
        let words = ["EVAL", flagged, "0", "CL.POLICY"].into_iter().chain(action.split(' '));
        assert!(client.run_words(&words.collect::<Vec<_>>()).is_error());
    }
    client.expect("CL.POLICY GET api", "1/s");
    if Launch::is_at_least([7, 2]) {
        client.expect(&format!("EVAL_RO {call} CL.POLICY GET api"), "1/s");
        client.expect(&format!("EVAL {call} CL.POLICY SET api off"), "OK");
    }
}

#[test]
fn a_call_on_several_keys_is_redirected_and_waits_for_a_half_moved_slot() {
    let cluster = Cluster::start(2, 0);
    let source = cluster.owner_of("{k}a");
    let target = cluster.nodes.iter().find(|node| node.port() != source.port()).unwrap();
    let [mut from, mut to] = [source, target].map(Server::client);
    let lines = ON_TWO_KEYS.map(|line| line.replace("{keys}", "{k}a {k}b"));
    lines.iter().for_each(|line| to.expect_error(line, "MOVED"));

    from.ok("CL.MTAKE 2 {k}a {k}b 5/1h 1 5/1h 1");
    let slot = from.ok("CLUSTER KEYSLOT k");
    to.ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", from.ok("CLUSTER MYID")));
    from.ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", to.ok("CLUSTER MYID")));
    from.ok(&format!("MIGRATE 127.0.0.1 {} {{k}}b 0 60000", target.port()));
    for line in &lines {
        // Redis 6.2 sends the caller on, to be told TRYAGAIN there.
        from.expect_error(line, if Launch::is_at_least([7, 0]) { "TRYAGAIN" } else { "ASK" });
        to.ok("ASKING");
        to.expect_error(line, "TRYAGAIN");
    }
    from.ok(&format!("MIGRATE 127.0.0.1 {} {{k}}a 0 60000", target.port()));
    from.expect_error(&lines[2], "ASK");
    to.script(&format!(
        "ASKING\n{} => [0, 0, [[0, 5, 4, 0, *, 0, ok], [0, 5, 4, 0, *, 0, ok]]]",
        lines[2]
    ));
}
