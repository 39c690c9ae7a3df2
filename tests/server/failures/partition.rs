//! The network between two containers is cut. Clients stay with the old primary, and the replica
//! takes over on the other side.

use super::load::{Load, reconnecting};
use super::records::Records;
use crate::harness::{Launch, Server, eventually, free_port, output, tool};

struct Network(String);

impl Network {
    fn create() -> Self {
        let name = format!("weir-{}-{}", std::process::id(), free_port());
        let label = std::env::var("WEIR_IMAGE").expect("`make test-docker` runs these tests");
        output(tool("docker").args(["network", "create", "--internal", "--label", &label, &name]));
        Self(name)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let _ = tool("docker").args(["network", "rm", &self.0]).output();
    }
}

/// Cuts the network under load, runs `while_cut`, promotes the replica and gives it to `audit`.
fn partition(
    config: &str,
    needs_replica: bool,
    while_cut: fn(&Load, &Server),
    audit: fn(Records, &Server),
) {
    let network = Network::create();
    let primary = Launch::weir().in_network(&network.0).config(config).start();
    let follow = format!("replicaof {} 6379", primary.container());
    let replica = Launch::weir().in_network(&network.0).config(&follow).start();
    replica.await_link();
    primary.client().await_reply("SET hello replica", "OK");
    replica.catch_up_with(&primary);

    let connect = || reconnecting(|| primary.path("socket"), needs_replica);
    let mut records = Load::during(1, connect, |load| {
        output(tool("docker").args(["network", "disconnect", &network.0, &primary.container()]));
        while_cut(load, &primary);
        primary.signal(libc::SIGKILL);
    });
    replica.client().ok("REPLICAOF NO ONE");
    audit(records.remove(0), &replica);
}

fn report_losses(records: Records, server: &Server) {
    let mut channel = reconnecting(|| server.path("socket"), false);
    records.assert_consistent(&mut channel);
    let losses = records.losses(&mut channel);
    println!("of {} acknowledged calls, lost: {losses:?}", records.acknowledged());
    assert!(losses.contains_key("stock"));
}

#[test]
fn with_wait_no_acknowledged_sale_is_lost_or_oversold() {
    partition(
        "",
        true,
        |_, primary| primary.client().let_pass_ms(2_500),
        |records, server| records.assert_whole(&mut reconnecting(|| server.path("socket"), false)),
    );
}

#[test]
fn without_wait_everything_since_the_cut_is_lost_but_nothing_in_part() {
    partition("", false, |_, primary| primary.client().let_pass_ms(2_500), report_losses);
}

#[test]
fn min_replicas_to_write_bounds_the_loss() {
    let while_cut = |load: &Load, primary: &Server| {
        let mut client = primary.client();
        let cut_ms = client.now_ms();
        eventually("the primary refuses writes", || {
            client.run("CL.INCR probe").to_string().contains("NOREPLICAS")
        });
        println!("writes stopped {} ms after the cut", client.now_ms() - cut_ms);
        client.let_pass_ms(500);
        let before = load.acknowledged();
        client.let_pass_ms(500);
        assert_eq!(load.acknowledged(), before);
    };
    partition("min-replicas-to-write 1\nmin-replicas-max-lag 1", false, while_cut, report_losses);
}
