use crate::servers::{Cluster, Launch, Server, address_of, eventually};
use crate::support::{Run, run, take_on_each_shard, well};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};

/// Checks the one finding of a run: its kind, words of its first line, and words of its advice.
#[track_caller]
fn assert_finding(run: &Run, kind: &str, what: &str, advice: &str) {
    let lines = run.lines();
    assert_eq!((run.code, lines.len()), (i32::from(kind == "Fault"), 4), "{run:?}");
    assert!(
        lines[0].starts_with(kind) && lines[0].contains(what) && lines[1].contains(advice),
        "{run:?}"
    );
}

#[test]
fn a_healthy_cluster_passes_until_a_node_dies() {
    let mut cluster = Cluster::start_with(3, 1, well);
    // The same policy, in two spellings.
    for (node, limit) in cluster.nodes.iter().zip(["60/1m", "60 per minute"].iter().cycle()) {
        node.client().ok(&format!("CL.POLICY SET api '{limit}'"));
    }
    take_on_each_shard(&cluster, "@api");
    let healthy = run(&cluster.url(), "doctor");
    assert_eq!(
        (healthy.code, &healthy.out[..]),
        (0, "Checked 3 primaries and 1 replica. Faults: 0. Warnings: 0.\n")
    );
    cluster.nodes[3].kill();
    let down = format!("replica {} is down", address_of(&cluster.nodes[3]));
    assert_finding(&run(&cluster.url(), "doctor"), "Fault", &down, "Start it");
}

#[test]
fn a_replica_without_the_module() {
    let primary = well().on_loopback().start();
    let replica = Launch::plain().on_loopback().replica_of(&primary);
    let what = format!("{} doesn't have the Weir module", address_of(&replica));
    assert_finding(&run(&primary.url(), "doctor"), "Fault", &what, "loadmodule");
}

/// The URL of a relay for one connection, through which `server` seems to have Weir 9.x.y.
fn as_another_release(server: &Server) -> String {
    let listener = UnixListener::bind(server.path("relay")).unwrap();
    let mut replies = BufReader::new(UnixStream::connect(server.path("socket")).unwrap());
    std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        let mut ends = (client.try_clone().unwrap(), replies.get_ref().try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut ends.0, &mut ends.1));
        let mut line = String::new();
        while replies.read_line(&mut line).is_ok_and(|length| length > 0) {
            let edited = std::mem::take(&mut line).replace("weir_version:0", "weir_version:9");
            client.write_all(edited.as_bytes()).unwrap();
        }
    });
    format!("unix://{}", server.path("relay").display())
}

#[test]
fn mixed_versions() {
    let primary = well().on_loopback().start();
    let replica = well().on_loopback().replica_of(&primary);
    let version = replica.client().info("weir", "weir_version");
    let what = format!("{version} on {}; 9.", address_of(&replica));
    let doctor = run(&as_another_release(&primary), "doctor");
    assert_finding(&doctor, "Fault", &what, "Finish the upgrade");
}

#[test]
fn drifting_policies_until_they_are_shared() {
    let primary = well().on_loopback().start();
    let replica = well().on_loopback().replica_of(&primary);
    primary.client().script("CL.POLICY SET api 60/1m\nCL.TAKE k @api");
    let what = format!("missing on {}", address_of(&replica));
    assert_finding(
        &run(&primary.url(), "doctor"),
        "Fault",
        &what,
        "CL.SHARE weir:policies SET api",
    );
    primary.client().ok("CL.SHARE weir:policies SET api 60/1m");
    eventually("the advice has helped", || run(&primary.url(), "doctor").code == 0);
}

#[test]
fn a_shared_policy_that_is_no_limit() {
    let server = well().start();
    let mut client = server.client();
    client.ok("HSET weir:policies api nonsense");
    eventually("the node has read it", || client.info("weir", "weir_shared_policy_faults") == "1");
    assert_finding(&run(&server.url(), "doctor"), "Fault", "entries that are no limit", "CL.SHARE");
    client.ok("DEL weir:policies");
    eventually("the fault is gone", || run(&server.url(), "doctor").code == 0);
}

#[test]
fn an_eviction_policy_that_can_lose_counts() {
    let server = well().start();
    let mut client = server.client();
    client.ok("CONFIG SET maxmemory-policy volatile-lru");
    assert_finding(&run(&server.url(), "doctor"), "Warning", "once maxmemory is set", "noeviction");
    client.ok("CONFIG SET maxmemory 1gb");
    assert_finding(&run(&server.url(), "doctor"), "Fault", "volatile-lru", "noeviction");
    client.ok("CONFIG SET maxmemory-policy noeviction");
    assert_eq!(run(&server.url(), "doctor").code, 0);
}

#[test]
fn a_policy_that_no_call_uses() {
    let server = well().start();
    let mut client = server.client();
    client.script(
        "CL.POLICY SET api 60/1m\nCL.POLICY SET Login 5/1m\nCL.TAKE a @api\nCL.TAKE b '@login 9/s'",
    );
    assert_finding(&run(&server.url(), "doctor"), "Warning", "the policy Login", "@Login");
    client.pipeline((0..1_024).map(|name| format!("CL.TAKE c '@n{name} off'")));
    assert_finding(
        &run(&server.url(), "doctor"),
        "Warning",
        "as many names as it can",
        "CL.STATS RESET",
    );
}

#[test]
fn expired_keys_that_are_freed_on_the_main_thread() {
    let server = well().config("user ops on >pw ~* +@all -config").start();
    let advice = "CONFIG SET lazyfree-lazy-expire yes";
    let denied = run(&server.url(), "doctor --user ops --password pw");
    assert_finding(&denied, "Warning", "can't be read", advice);
    server.client().ok("CONFIG SET lazyfree-lazy-expire no");
    assert_finding(&run(&server.url(), "doctor"), "Warning", "lazyfree-lazy-expire is off", advice);
}

#[test]
fn a_wallet_that_would_expire() {
    let server = well().start();
    server.client().script(
        "CL.CREDIT lasting wallet 5
         CL.CREDIT doomed wallet 5
         EXPIRE doomed 7200
         CL.TAKE rate 5/h",
    );
    let what = "1 wallet will expire with a balance or a debt, first doomed in";
    assert_finding(&run(&server.url(), "doctor"), "Fault", what, "PERSIST");
}
