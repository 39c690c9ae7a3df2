//! `--no-module`, on servers that are restricted as managed ones are.

use crate::deployments::{RULES, two_gateways_share_the_limit};
use crate::harness::{Gateway, program, without_module};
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
fn the_flag_is_a_variable_too_and_the_log_suggests_it() {
    let server = Launch::plain().start();
    let [with, without] = ["true", "false"].map(|value| {
        let mut command = program();
        command.env("WEIR_NO_MODULE", value);
        let flags = format!("--url {} --timeout 60", server.url());
        Gateway::launch(command, tempfile::tempdir().unwrap(), &flags)
    });
    assert_eq!([&with, &without].map(|gateway| gateway.auth("GET /", "").status), [200, 500]);
    assert!(without.log().contains("give --no-module"), "{}", without.log());
}
