//! The operator's tools in `scripts/`.

use crate::harness::{
    Cluster, Group, Launch, Process, Server, eventually, free_port, output, tool,
};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

/// The page that the real exporter serves for a server.
fn scrape(server: &Server) -> String {
    let (mut exporter, port) = (tool("prometheus-redis-exporter"), free_port());
    exporter.args(["--script", "scripts/prometheus/weir.lua", "--redis.addr", &server.url()]);
    let _exporter = Process::spawn(
        exporter.arg(format!("--web.listen-address=127.0.0.1:{port}")).stderr(Stdio::null()),
    );
    eventually("the exporter listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    page
}

#[test]
fn a_replica_without_the_module_is_up_and_has_no_series_of_weirs() {
    let primary = Launch::weir().on_loopback().start();
    let page = scrape(&Launch::plain().replica_of(&primary));
    assert!(page.contains("\nredis_up 1") && !page.contains("weir/"), "{page}");
}

#[test]
fn the_real_exporter_shows_the_counts_beside_its_own_figures() {
    let server = Launch::with_load_arguments("policy api \"total 3\"").start();
    let mut client = server.client();
    client.pipeline(vec!["CL.TAKE k @api".to_owned(); 5]);
    let page = scrape(&server);
    let sample = |metric: &str, label: &str| {
        let line = page.lines().find(|line| line.starts_with(metric) && line.contains(label));
        line.unwrap_or_else(|| panic!("no {label} in {page}"))
            .rsplit(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let digest = u64::from_str_radix(&client.info("weir", "weir_policy_digest"), 16).unwrap();
    for (key, value) in [
        ("allowed/api", 3),
        ("refused/api", 2),
        ("refused_as_limited/api", 2),
        ("refused_as_locked/api", 0),
        ("units/api", 3),
        ("allowed/(throttle)", 0),
        ("policy_digest", digest),
    ] {
        assert_eq!(
            sample("redis_script_values", &format!("key=\"weir/{key}\"")),
            value as f64,
            "{key}"
        );
    }
    assert_eq!(sample("redis_commands_total", "cl.take"), 5.0);
    assert!(sample("redis_commands_duration_seconds_total", "cl.take") > 0.0);
    assert!(sample("redis_memory_used_bytes", "") > sample("redis_memory_max_bytes", ""));
}

#[test]
fn each_alert_fires_when_it_should_and_only_then() {
    assert!(
        output(tool("promtool").args(["test", "rules", "tests/server/fixtures/alerts.yml"]))
            .contains("SUCCESS")
    );
}

/// Sets a policy on every node, then changes it with the last node down, then deletes it.
fn spread_policy(nodes: &mut [Server], target: &[&str]) {
    let run = |action: &[&str]| {
        let done =
            tool("python").arg("scripts/set_policy.py").args(target).args(action).output().unwrap();
        (done.status.code(), String::from_utf8([done.stdout, done.stderr].concat()).unwrap())
    };
    let assert_policy = |nodes: &[Server], text| {
        nodes.iter().for_each(|node| node.client().expect("CL.POLICY GET api", text))
    };
    let (code, report) = run(&["api", "5/1m burst=2", "--rewrite"]);
    assert!(
        code == Some(0) && report.contains(&format!("{0} of {0} nodes", nodes.len())),
        "{report}"
    );
    let (code, report) = run(&["api", "5/60"]);
    assert!(code == Some(1) && report.contains("needs a unit"), "{report}");
    assert_policy(nodes, "5/1m burst=2");

    let (last, others) = nodes.split_last_mut().unwrap();
    last.kill();
    let (code, report) = run(&["api", "off"]);
    assert!(
        code == Some(1) && report.contains(&format!("127.0.0.1:{} MISSED", last.port())),
        "{report}"
    );
    assert_eq!(report.matches("MISSED").count(), 1);
    assert_policy(others, "off");
    run(&["api", "--delete"]);
    assert_policy(others, "nil");
}

#[test]
fn a_policy_reaches_every_node_of_a_cluster_and_a_missed_one_is_reported() {
    let mut cluster = Cluster::start(2, 2);
    let url = cluster.url();
    spread_policy(&mut cluster.nodes, &[&url]);
}

#[test]
fn a_policy_reaches_every_node_of_a_sentinel_group_and_a_missed_one_is_reported() {
    let mut group = Group::start(3);
    let url = format!("redis://127.0.0.1:{}", group.sentinel.port());
    spread_policy(&mut group.nodes, &["--sentinel=weir", &url]);
}

fn set_policy(url: &str, nodes: &[&Server]) {
    let report = output(tool("python").args(["scripts/set_policy.py", url, "api", "7/1m"]));
    assert!(report.contains(&format!("{0} of {0} nodes", nodes.len())), "{report}");
    for node in nodes {
        node.client().script("CL.POLICY GET api => 7/1m\nCL.POLICY DEL api");
    }
}

#[test]
fn a_policy_reaches_a_lone_server_and_every_server_that_replicates_it() {
    let url = |server: &Server| format!("redis://localhost:{}", server.port());
    let primary = Launch::weir().on_loopback().start();
    set_policy(&url(&primary), &[&primary]);
    let replicas = [(); 2].map(|()| Launch::weir().on_loopback().replica_of(&primary));
    for seed in [&primary, &replicas[1]] {
        set_policy(&url(seed), &[&primary, &replicas[0], &replicas[1]]);
    }
}

#[test]
fn a_policy_reaches_a_tls_cluster_by_the_names_on_its_certificate() {
    // Redis 6.2 announces only addresses.
    let (subject, announce) = match Launch::is_at_least([7, 0]) {
        true => ("DNS:localhost", "cluster-announce-hostname localhost"),
        false => ("DNS:localhost,IP:127.0.0.1", ""),
    };
    let cluster = Cluster::start_with(2, 0, || Launch::weir().with_tls(subject).config(announce));
    for node in &cluster.nodes {
        eventually("the names have spread", || {
            let known = node.client().ok("CLUSTER NODES").to_string();
            announce.is_empty() || known.matches(",localhost").count() == 2
        });
    }
    let [first, second] = &cluster.nodes[..] else { unreachable!() };
    let trusted = first.path("tls.crt");
    let url = format!("rediss://localhost:{}?ssl_ca_certs={}", first.port(), trusted.display());
    set_policy(&url, &[first, second]);
}
