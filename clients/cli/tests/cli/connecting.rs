//! Finding the nodes, and logging in to them.

use crate::servers::{Certificates, Cluster, Group, Launch, address_of, tcp_url};
use crate::support::{Run, command, run, take_on_each_shard, well};

#[test]
fn any_server_of_a_chain_leads_to_all_and_none_counts_twice() {
    let mut primary = well().on_loopback().start();
    let replica = well().on_loopback().replica_of(&primary);
    let last =
        well().on_loopback().config(&format!("replicaof 127.0.0.1 {}", replica.port())).start();
    last.await_link();
    primary.client().ok("CL.TAKE k '@api 9/s'");
    for url in [primary.url(), replica.url(), tcp_url(&last)] {
        assert_eq!(
            run(&url, "doctor").out,
            "Checked 1 primary and 2 replicas. Faults: 0. Warnings: 0.\n"
        );
        assert_eq!(run(&url, "stats --json").json()["api"]["allowed"], 1);
    }
    primary.kill();
    assert!(
        run(&last.url(), "stats")
            .err
            .contains(&format!("primary {} is down", address_of(&primary)))
    );
}

#[test]
fn a_sentinel_leads_to_its_group_with_a_login_of_its_own() {
    let mut group = Group::start(2);
    for node in &group.nodes {
        node.client().ok("ACL SETUSER ops on >pw ~* +@all");
    }
    group.nodes[0].client().ok("CL.TAKE k '@api 9/s'");
    let url = tcp_url(&group.sentinel);
    let stats = |password| {
        Run::of(
            command(&url, "stats --json --sentinel weir --user ops").env("WEIR_PASSWORD", password),
        )
    };
    assert_eq!(stats("pw").json()["api"]["allowed"], 1);
    let denied = stats("wrong");
    assert_eq!((denied.code, denied.err.matches("denies access").count()), (2, 2), "{denied:?}");

    group.nodes[1].kill();
    assert!(stats("pw").err.contains(&format!("replica {} is down", address_of(&group.nodes[1]))));
    assert!(run(&url, "stats").err.contains("is a Sentinel"));
}

#[test]
fn a_cluster_with_tls_and_client_certificates() {
    let certificates = Certificates::new();
    let cluster = Cluster::start_with(3, 0, || certificates.launch());
    take_on_each_shard(&cluster, "@api 9/s");
    let url = cluster.url().replace("redis:", "rediss:");
    let [ca, cert, key] = ["ca.crt", "weir.crt", "weir.key"].map(|name| certificates.path(name));
    let stats = run(&url, &format!("stats --json --cacert {ca} --cert {cert} --key {key}"));
    assert_eq!(stats.json()["api"]["allowed"], 3);
    let untrusted = run(&url, "stats");
    assert!(untrusted.code == 2 && untrusted.err.contains("certificate"), "{untrusted:?}");
}

#[test]
fn bad_input_is_named() {
    let (server, absent) = (Launch::weir().start(), Launch::plain().prepare());
    let cases = [
        (run("http://user:secret@host", "stats"), "bad URL"),
        (run(&absent.url(), "stats"), "socket: No such file"),
        (run(&server.url(), "stats --cacert /missing"), "can't read /missing"),
        (run(&server.url(), "stats --sentinel weir"), "is no Sentinel"),
        (run(&server.url(), "usage '*' --over lots"), "such as 80"),
        (run(&server.url(), "top --interval 0"), "seconds from 0.001"),
    ];
    for (run, words) in cases {
        assert!(
            run.code == 2
                && run.out.is_empty()
                && run.err.contains(words)
                && !run.err.contains("secret"),
            "{run:?}"
        );
    }
}
