//! What else befalls a waiter. None of it crashes, charges a caller who got no grant, or strands one.

use super::{assert_gets, await_waiting, join, waiter};
use crate::harness::{Client, Cluster, Launch, Server, assert_same_contents, contents, eventually};

const SPEND: &str = "CL.TAKE k 'total 1' ID first HOLD 1h";
const WAIT: &str = "CL.TAKE k 'total 1' BLOCK 1m";
const GRANTED: &str = "[0, 1, 0, 0, -1, 1, ok]";

/// A server whose one unit is held, a client of it, and a caller who waits for that unit.
fn with_waiter(launch: Launch) -> (Server, Client, Client) {
    let server = launch.start();
    let mut client = server.client();
    client.ok(SPEND);
    let next = waiter(&server, WAIT);
    (server, client, next)
}

fn assert_nobody_was_charged(client: &mut Client) {
    client.run("CL.RELEASE 1 k first");
    client.expect("CL.TAKE k 'total 1'", GRANTED);
}

#[track_caller]
fn assert_gets_error(client: &mut Client, words: &str) {
    let reply = client.receive().expect("a reply");
    assert!(reply.is_error() && reply.to_string().contains(words), "{reply}");
}

#[test]
fn a_disconnect_gives_the_turn_to_the_next() {
    let (server, mut client, gone) = with_waiter(Launch::weir());
    let mut next = waiter(&server, WAIT);
    drop(gone);
    await_waiting(&server, 1);
    client.ok("CL.RELEASE 1 k first");
    assert_gets(&mut next, GRANTED);
}

#[test]
fn client_unblock_ends_a_wait_with_a_refusal_or_an_error() {
    let (server, mut client) = Server::with_client();
    client.ok(SPEND);
    let mut caller = server.client();
    let id = caller.ok("CLIENT ID");
    let mut caller = join(&server, caller, WAIT);
    client.expect(&format!("CLIENT UNBLOCK {id}"), "1");
    assert_gets(&mut caller, "[1, 1, 0, ~3600000, ~3600000, 0, limited]");
    let mut caller = join(&server, caller, WAIT);
    client.expect(&format!("CLIENT UNBLOCK {id} ERROR"), "1");
    assert_gets_error(&mut caller, "UNBLOCKED");
    await_waiting(&server, 0);
    assert_nobody_was_charged(&mut client);
}

#[test]
fn a_pause_holds_a_grant_back_and_lets_a_wait_run_out() {
    let primary = Launch::weir().on_loopback().start();
    let (_replica, mut client) = (Launch::plain().replica_of(&primary), primary.client());
    client.script("CL.TAKE k 'fixed 1/1s'\nCL.TAKE other 'total 1'");
    let mut next = waiter(&primary, "CL.TAKE k 'fixed 1/1s' BLOCK 1m");
    let mut brief = waiter(&primary, "CL.TAKE other 'total 1' BLOCK 1500");
    client.ok("CLIENT PAUSE 60000 WRITE");
    assert_gets(&mut brief, "[1, 1, 0, -1, -1, 0, limited]");
    assert_eq!(client.info("weir", "weir_waiting"), "1");
    client.ok("CLIENT UNPAUSE");
    assert_gets(&mut next, "[0, 1, 0, 0, 1000, 1, ok]");
}

#[test]
fn a_failover_sends_waiters_away() {
    let (primary, mut client, mut next) = with_waiter(Launch::weir().on_loopback());
    let replica = Launch::weir().on_loopback().replica_of(&primary);
    client.await_reply("FAILOVER", "OK");
    assert_gets_error(&mut next, "UNBLOCKED");
    await_waiting(&primary, 0);
    eventually("the replica has taken over", || {
        replica.client().info("replication", "role") == "master"
    });
    assert_nobody_was_charged(&mut replica.client());
}

#[test]
fn a_waiter_follows_its_slot_and_nothing_is_written_behind_the_key() {
    let cluster = Cluster::start(2, 0);
    let source = cluster.owner_of("k");
    source.client().ok(SPEND);
    let mut next = waiter(source, WAIT);
    // The key is missing here for longer than a waiter goes without a look.
    cluster.move_slot_by_keys_pausing("k", || source.client().let_pass_ms(1_200));
    assert_gets_error(&mut next, "MOVED");
    source.client().expect("DBSIZE", "0");
    assert_nobody_was_charged(&mut cluster.owner_of("k").client());
}

#[test]
fn a_native_write_that_frees_the_key_is_noticed() {
    for line in ["DEL k", "FLUSHALL", "SWAPDB 0 1", "RENAME k other", "PEXPIRE k 1"] {
        let (_server, mut client, mut next) = with_waiter(Launch::weir());
        client.ok(line);
        assert_gets(&mut next, GRANTED);
        client.script("PTTL k => -1\nCL.TAKE k 'total 1' => [1, 1, 0, -1, -1, 0, limited]");
    }
    let (server, mut client, mut next) = with_waiter(Launch::weir());
    client.script("DEL k\nLPUSH k x");
    assert_gets_error(&mut next, "WRONGTYPE");
    await_waiting(&server, 0);
}

#[test]
fn over_maxmemory_a_waiter_fares_as_a_new_call_would() {
    let (server, mut client) = Server::with_client();
    client.ok(SPEND);
    let mut with_id = waiter(&server, "CL.TAKE k 'total 1' ID new BLOCK 1m");
    let mut plain = waiter(&server, WAIT);
    client.script("CONFIG SET maxmemory 1\nCL.RELEASE 1 k first");
    assert_gets_error(&mut with_id, "OOM");
    assert_gets(&mut plain, GRANTED);
}

#[test]
fn multi_and_scripts_do_not_block_and_a_waiter_sees_only_their_end() {
    let (_server, mut client, mut next) = with_waiter(Launch::weir());
    let refused = "[1, 1, *, *, *, 0, limited]";
    client.script(&format!(
        "EVAL 'return redis.call(unpack(ARGV))' 0 {WAIT} => {refused}
         MULTI
         CL.RELEASE 1 k first
         {WAIT}
         CL.INFO none
         EXEC => [[0, ok], {refused}, nil]"
    ));
    assert_gets(&mut next, GRANTED);
}

#[test]
fn an_unload_is_refused_while_anybody_waits() {
    let (server, mut client, mut next) = with_waiter(Launch::weir().with_module_commands());
    client.expect_error("MODULE UNLOAD weir", "unloading");
    client.ok("CL.RELEASE 1 k first");
    assert_gets(&mut next, GRANTED);
    client.await_reply("MODULE UNLOAD weir", "OK");
    server.client().let_pass_ms(1_200);
}

#[test]
fn a_waiter_is_not_granted_where_min_replicas_to_write_would_deny_it() {
    let (_server, mut client, mut next) = with_waiter(Launch::weir());
    client.script("MULTI\nCL.RELEASE 1 k first\nCONFIG SET min-replicas-to-write 1\nEXEC");
    assert_gets_error(&mut next, "NOREPLICAS");
    client.ok("CONFIG SET min-replicas-to-write 0");
    assert_nobody_was_charged(&mut client);
}

#[test]
fn a_waiter_is_not_granted_once_its_acl_would_deny_it() {
    for rule in ["resetkeys ~other", "-cl.take"] {
        let (server, mut client) = Server::with_client();
        client.script(&format!("{SPEND}\nACL SETUSER app on nopass ~* +@all"));
        let mut app = server.client();
        app.ok("AUTH app any");
        let mut app = join(&server, app, WAIT);
        client.script(&format!("ACL SETUSER app {rule}\nCL.RELEASE 1 k first"));
        if Launch::is_at_least([7, 0]) {
            assert_gets_error(&mut app, "NOPERM");
            assert_nobody_was_charged(&mut client);
        } else {
            // As the manual says, Redis 6.2 gives a module no way to know.
            assert_gets(&mut app, GRANTED);
        }
    }
}

/// Redis 7.0 aborts if such a write is left waiting to be replicated.
#[test]
fn a_try_that_writes_and_is_still_refused_replicates() {
    let primary =
        Launch::weir().on_loopback().with_debug_command().config("appendonly yes").start();
    let (replica, mut client) = (Launch::plain().replica_of(&primary), primary.client());
    client.script(
        "DEBUG SET-ACTIVE-EXPIRE 0
         CL.TAKE k 'total 2' ID long HOLD 1h
         CL.TAKE k 'total 2' ID brief HOLD 1s
         CL.TAKE passing 1/1s",
    );
    let mut next = waiter(&primary, "CL.MTAKE 2 k passing '@api total 2' 2 1/1s 1 BLOCK 1m");
    client.let_pass_ms(2_000);
    client.ok("CL.POLICY SET api 'fixed 2/1h'");
    eventually("the try has stored the new rule", || {
        client.ok("CL.INFO k").field("type").is("fixed")
    });
    replica.catch_up_with(&primary);
    assert_same_contents(&mut replica.client(), &contents(&mut client));
    client.ok("CL.RESET k");
    assert!(next.receive().unwrap().is_allowed());
}

#[test]
fn a_replica_that_takes_writes_lets_nobody_wait() {
    let primary = Launch::weir().on_loopback().start();
    let replica = Launch::weir().config("replica-read-only no").replica_of(&primary);
    replica.client().script(&format!("{SPEND}\n{WAIT} => [1, 1, 0, *, *, 0, limited]"));
}
