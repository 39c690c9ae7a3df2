//! Loading, unloading, and what the server says about the commands.

use crate::harness::{
    Launch, Server, assert_same_contents, contents, module, module_with, output, tool,
};
use crate::samples;

/// Builds one of the small modules in `fixtures/`, and loads it.
fn load_fixture(server: &Server, name: &str) {
    let (source, library) = (format!("tests/server/fixtures/{name}.c"), server.path("other.so"));
    output(tool("cc").args(["-shared", "-fPIC", &source, "-o"]).arg(&library));
    server.client().ok(&format!("MODULE LOAD {}", library.display()));
}

#[test]
fn it_unloads_and_loads_again_over_live_keys() {
    let server = Launch::allowing_module_commands();
    let (mut client, load) = (server.client(), format!("MODULE LOAD {}", module()));
    client.expect_error(&format!("{load} verbose"), "");
    client.ok(&format!("{load} policy api 5/1d"));
    client.expect_error(&load, "");
    client.expect("CL.TAKE api @api", "[0, 5, 4, 0, *, 1, ok]");
    samples::fill(&mut client);
    let before = contents(&mut client);
    for _ in 0..3 {
        client.ok("MODULE UNLOAD weir");
        client.expect_error("CL.INCR up", "unknown command");
        client.ok(&load);
        client.expect("CL.POLICY LIST", "[]");
        for line in samples::refusals() {
            assert!(!client.ok(&line).is_allowed(), "{line}");
        }
        assert_same_contents(&mut client, &before);
    }
    client.expect("CL.SETTLE 1 stock b 2", "[0, ok]");
}

#[test]
fn a_bad_load_argument_fails_the_load_and_is_named_in_the_log() {
    let faults = [
        ("verbose", "unknown load argument 'verbose'"),
        ("policy api 100/60", "policy api: bad limit '100/60': '60' needs a unit"),
        (r#""%s%n\n1:M forged""#, r"'%s%n\n1:M forged'"),
    ];
    for (arguments, words) in faults {
        let mut server = Launch::with_load_arguments(arguments).prepare();
        assert!(!server.try_restart());
        assert!(server.log().contains(words), "{}", server.log());
    }
}

#[test]
fn a_load_that_fails_beside_another_throttle_leaves_the_server_running() {
    let server = Launch::allowing_module_commands();
    let (mut client, load) = (server.client(), format!("MODULE LOAD {}", module()));
    load_fixture(&server, "rival");
    client.expect_error(&load, "");
    server.await_log("another module, such as redis-cell, may have it");
    // The server's periodic work would call into the library, which is gone.
    client.let_pass_ms(300);
    client.expect("CL.THROTTLE k 1 1 1", "rival");
    client.script(&format!("MODULE UNLOAD rival\n{load}\nCL.INCR k => [0, 1, 1, -1, ok]"));
}

#[test]
fn a_load_that_fails_on_a_bad_policy_leaves_the_server_running() {
    let server = Launch::allowing_module_commands();
    let mut client = server.client();
    // Redis 6.2 has no module settings.
    let load = match Launch::is_at_least([7, 0]) {
        true => format!("MODULE LOADEX {} CONFIG weir.policies api=100/60", module()),
        false => format!("MODULE LOAD {} policy api 100/60", module()),
    };
    client.expect_error(&load, "");
    server.await_log("'60' needs a unit");
    client.let_pass_ms(300);
    client.script(&format!("CONFIG GET *\nINFO everything\nMODULE LOAD {}", module()));
    client.expect("CL.INCR k", "[0, 1, 1, -1, ok]");
}

#[test]
fn the_server_finds_every_key_of_every_command() {
    let (_server, mut client) = Server::with_client();
    let may_repeat_first_key = client.ok("INFO server").to_string().contains("valkey_version")
        || Launch::is_at_least([8, 0]) && !Launch::is_at_least([8, 6]);
    let mut expect_keys = |line: &str, expected: &str| {
        let found = client.ok(&format!("COMMAND GETKEYS {line}"));
        let mut keys: Vec<_> = found.items().iter().map(ToString::to_string).collect();
        if may_repeat_first_key {
            keys.dedup();
        }
        assert_eq!(keys.join(" "), expected, "{line}");
    };
    for (key, line) in samples::writes() {
        expect_keys(&line, &key);
    }
    expect_keys("CL.MINCR 2 a b 1 none 1 none", "a b");
    expect_keys("CL.MPEEK 2 a b 1/s 1 1/s 1", "a b");
    expect_keys("CL.RELEASE 3 a b c id", "a b c");
    expect_keys("CL.PEEK a 1/s", "a");
    expect_keys("CL.INFO a", "a");
}

#[test]
fn commands_are_described_as_far_as_the_server_allows() {
    let (_server, mut client) = Server::with_client();
    let [take, peek, top] = ["take", "peek", "top"]
        .map(|name| client.ok(&format!("COMMAND INFO cl.{name}"))[0].clone());
    let has = |list: &crate::harness::Reply, word| list.items().iter().any(|item| item.is(word));
    assert!(has(&take[2], "write") && !has(&take[2], "denyoom"));
    assert!(has(&peek[2], "readonly") && has(&top[2], "admin"));
    if Launch::is_at_least([7, 0]) {
        let docs = client.ok("COMMAND DOCS cl.take")[1].clone();
        assert!(docs.field("summary").is("Takes units from a limit."));
        assert!(docs.field("arguments")[2].field("token").is("COST"));
        for name in ["peek", "mpeek", "info"] {
            assert!(
                client.ok(&format!("COMMAND INFO cl.{name}"))[0][7].is("[nondeterministic_output]")
            );
        }
        for name in ["stats", "top", "policy|set", "policy|del"] {
            let tips = client.ok(&format!("COMMAND INFO cl.{name}"))[0][7].to_string();
            assert!(tips.contains("request_policy:all_"), "{name}: {tips}");
        }
        assert!(take[8][0].field("flags").is("[RW, access, update]"));
        assert!(peek[8][0].field("flags").is("[RO, access]"));
    }
    if Launch::is_at_least([7, 2]) {
        assert!(has(&take[6], "@write") && has(&peek[6], "@read") && has(&top[6], "@dangerous"));
    }
    if Launch::is_at_least([7, 4]) {
        assert!(has(&take[6], "@weir") && has(&peek[6], "@weir") && !has(&top[6], "@weir"));
    }
    client.expect_error("CL.TAKE k", "wrong number of arguments");
    client.expect_error("CL.INFO a b", "wrong number of arguments");
}

#[test]
fn a_panic_inside_a_server_is_an_error_reply_and_the_next_call_is_decided() {
    let mut server = Launch::plain().prepare();
    let library = server.path("libweir.so");
    std::fs::copy(module_with("panic-test"), &library).unwrap();
    server.edit_config(|text| format!("{text}loadmodule {}\n", library.display()));
    server.restart();
    server.client().script(
        "CL.TAKE k 'total 2' => [0, 2, 1, 0, -1, 1, ok]
         CL.TAKE k panic !! internal error in Weir: a test asked for a panic
         CL.TAKE k 'total 2' => [0, 2, 0, 0, -1, 1, ok]",
    );
    server.await_log("caught a panic");
    server.clear_log();
}

#[test]
fn another_module_may_delete_one_key_of_a_call_as_the_next_expires_or_is_missed() {
    let server = Launch::weir().with_module_commands().with_debug_command().start();
    let mut client = server.client();
    load_fixture(&server, "meddler");
    client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    for (call, left) in [("MTAKE", 8), ("MPEEK", 9)] {
        client.script("DEL a b\nCL.MTAKE 2 a b 'total 9' 5 'total 9' 5\nPEXPIRE b 1");
        client.let_pass_ms(2);
        let fresh = format!("[0, 9, {left}, 0, *, *, ok]");
        let line = format!("CL.{call} 2 a b 'total 9' 1 'total 9' 1");
        client.expect(&line, &format!("[0, 0, [{fresh}, {fresh}]]"));
    }
    client.ok("CL.TAKE a 'total 9'");
    client.expect(
        "CL.MPEEK 2 a none 'total 9' 9 off 1",
        "[0, 0, [[0, 9, 9, 0, 0, 0, ok], [0, -1, -1, 0, 0, 0, ok]]]",
    );
}
