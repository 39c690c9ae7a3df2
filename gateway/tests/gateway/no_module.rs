//! `--no-module`, on servers that are restricted as managed ones are.

use crate::deployments::{RULES, two_gateways_share_the_limit};
use crate::harness::{Gateway, program, replace, without_module};
use weir_harness::{Cluster, Group, Launch, eventually, tcp_url};

#[test]
fn two_gateways_admit_exactly_the_limit_on_a_lone_server_and_on_a_cluster() {
    let (server, cluster) = (Launch::managed().start(), Cluster::start_with(3, 0, Launch::managed));
    for url in [server.url(), cluster.url()] {
        two_gateways_share_the_limit(&without_module(&url));
    }
}

#[test]
fn after_a_failover_the_count_goes_on() {
    let mut group = Group::start_with(2, Launch::managed);
    let store = without_module(&tcp_url(&group.sentinel));
    let gateway =
        Gateway::start(RULES, &format!("{store} --sentinel weir --on-error refuse --timeout 5"));
    assert_eq!(gateway.ask("user=1,+40").summary(), "200 60");
    group.nodes[1].catch_up_with(&group.nodes[0]);
    group.nodes[0].kill();
    eventually("the replica serves", || gateway.ask("user=1,+0").status == 200);
    assert_eq!(gateway.ask("user=1").summary(), "200 59");
}

#[test]
fn the_flag_is_a_variable_too() {
    let (server, mut command) = (Launch::plain().start(), program());
    command.env("WEIR_NO_MODULE", "true");
    let flags = format!("--url {} --timeout 60", server.url());
    let gateway = Gateway::launch(command, tempfile::tempdir().unwrap(), &flags);
    assert_eq!(gateway.auth("GET /", "").status, 200);
}

#[test]
fn a_file_with_a_rule_that_needs_the_module_is_a_bad_file() {
    let server = Launch::managed().start();
    let store = without_module(&server.url());
    let gateway = Gateway::start("routes: [{name: all, limit: 5/h}]", &store);
    let path = gateway.path("rules.yaml");
    replace(&path, "routes: [{name: all, limit: 9/h warmup=1m}]");
    eventually("the file is read", || gateway.log().contains("rules stay"));
    let fault = r#"the rule "all" has a warmup, which needs the module"#;
    assert!(gateway.log().contains(fault), "{}", gateway.log());
    assert_eq!(gateway.auth("GET /", "").header("x-ratelimit-limit"), Some("5"));

    for flags in [format!("{store} --check"), store] {
        let done = program().arg("--config").arg(&path).args(flags.split(' ')).output().unwrap();
        assert!(!done.status.success() && String::from_utf8_lossy(&done.stderr).contains(fault));
    }
}
