//! An unload either completes safely, or is refused with a log line that says what to do.

use crate::harness::{Client, Launch, Server, eventually, module};

fn loaded(config: &str) -> (Server, Client) {
    let server = Launch::weir().with_module_commands().config(config).start();
    let admin = server.client();
    (server, admin)
}

/// Whether the server parses a client's commands ahead of running them.
fn parses_ahead(client: &mut Client) -> bool {
    Launch::is_at_least([8, 0]) || client.is_valkey()
}

fn await_blocked(admin: &mut Client) {
    eventually("a client is blocked", || {
        let clients = admin.ok("CLIENT LIST").to_string();
        clients.split(' ').any(|field| field.starts_with("flags=") && field.contains('b'))
    });
}

#[test]
fn unloading_closes_only_the_connections_that_point_to_its_commands() {
    let (server, mut admin) = loaded("");
    let [mut last, mut queued, mut operator, mut other] = [(); 4].map(|()| server.client());
    last.ok("CL.INCR k");
    operator.ok("CL.POLICY LIST");
    queued.script("MULTI\nCL.INCR k\nPING");
    other.script("CL.INCR k\nMULTI");
    admin.script("CL.INCR k\nMULTI\nMODULE UNLOAD weir\nEXEC => [OK]\nCLIENT LIST");
    assert_eq!((last.try_run("CL.INCR k"), queued.try_run("EXEC")), (None, None));
    assert_eq!(operator.try_run("CL.POLICY LIST"), None);
    other.script("GET k\nEXEC => [3]");
}

#[test]
fn an_acl_rule_that_names_a_command_refuses_the_unload() {
    let (server, mut admin) = loaded("");
    let mut rules = vec!["+cl.take", "+@all -cl.stock", "+cl.policy|get"];
    if Launch::is_at_least([7, 0]) {
        rules.extend(["+get '(~a +cl.peek)'", "'(~a +get +cl.incr +set)'"]);
    }
    for rule in rules {
        admin.ok(&format!("ACL SETUSER app on nopass ~* {rule}"));
        admin.expect_error("MODULE UNLOAD weir", "");
        // Valkey refuses before it asks the module.
        if !admin.is_valkey() {
            server.await_log("the ACL user app has the rule");
        }
        admin.script("ACL LIST\nACL DELUSER app\nCL.INCR k");
        server.clear_log();
    }
    admin.script("ACL SETUSER app on nopass ~+cl.take +@all -@dangerous");
    admin.script("MODULE UNLOAD weir\nACL LIST");
}

#[test]
fn commands_behind_a_blocked_or_postponed_one_never_outlive_the_module() {
    for (pause, first) in [
        (false, "WAIT 1 700"),
        (false, "BLPOP none 0.7"),
        (false, "XREAD BLOCK 700 STREAMS none $"),
        (true, "SET k v"),
        (true, "CL.INCR k"),
    ] {
        let (server, mut admin) = loaded("");
        let mut client = server.client();
        client.ok("CL.TAKE a 9/s");
        if pause {
            admin.ok("CLIENT PAUSE 700 WRITE");
        }
        client.send_together(&[first, "CL.TAKE b 9/s"]);
        await_blocked(&mut admin);
        let is_refused = admin.run("MODULE UNLOAD weir").is_error();
        let take = client.receive().and_then(|_| client.receive());
        if is_refused {
            assert!(parses_ahead(&mut admin), "{first}");
            server.await_log("CLIENT KILL ID");
            assert!(take.unwrap().is_allowed());
            admin.ok("MODULE UNLOAD weir");
        } else {
            assert!(take.is_none_or(|reply| reply.to_string().contains("unknown command")));
        }
        admin.ok("CLIENT LIST");
    }
}

#[test]
fn a_transaction_that_a_pause_has_postponed_is_closed() {
    let (server, mut admin) = loaded("");
    let mut client = server.client();
    client.script("MULTI\nCL.INCR k");
    admin.ok("CLIENT PAUSE 60000 WRITE");
    client.send("EXEC");
    await_blocked(&mut admin);
    admin.script("MODULE UNLOAD weir\nCLIENT UNPAUSE");
    assert_eq!(client.receive(), None);
    admin.expect("EXISTS k", "0");
}

#[test]
fn an_unload_that_has_commands_behind_it_is_refused() {
    let (server, mut admin) = loaded("");
    admin.script("MULTI\nMODULE UNLOAD weir\nCL.INCR k");
    let replies = admin.ok("EXEC");
    assert!(replies[0].is_error() && replies[1].is_allowed());
    server.await_log("send it on its own");
    // Valkey gives no sign of the commands that it has parsed ahead, as the manual warns.
    if !admin.is_valkey() {
        let replies = admin.pipeline(["MODULE UNLOAD weir", "CL.INCR k"].map(str::to_owned));
        assert_ne!(replies[0].is_error(), replies[1].is_error());
    }
}

#[test]
fn with_io_threads_an_unload_waits_for_a_quiet_second() {
    let (server, mut admin) = loaded("io-threads 3\nio-threads-do-reads yes");
    admin.ok("CL.INCR k");
    if parses_ahead(&mut admin) {
        admin.ok("CL.INCR k");
        admin.expect_error("MODULE UNLOAD weir", "");
        server.await_log("stop the clients that call Weir");
    }
    admin.await_reply("MODULE UNLOAD weir", "OK");
}

#[test]
fn a_script_that_called_a_command_finds_it_gone_and_back() {
    let (_server, mut admin) = loaded("");
    let call = "EVAL \"return redis.call('CL.INCR', 'k')\" 0";
    admin.script(&format!(
        "{call}
         MODULE UNLOAD weir
         {call} !! nknown
         MODULE LOAD {}
         {call} => [0, 2, 1, -1, ok]",
        module()
    ));
}
