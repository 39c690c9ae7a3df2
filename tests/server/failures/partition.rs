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

/// The owner of the shared policies is cut off, and comes back still thinking that it is the owner.
#[test]
fn a_cut_off_primary_that_returns_never_brings_an_old_table_back() {
    let network = Network::create();
    let config =
        "cluster-enabled yes\ncluster-node-timeout 60000\ncluster-require-full-coverage no";
    let [old, heir, other] =
        [(); 3].map(|()| Launch::weir().in_network(&network.0).config(config).start());
    let address = |node: &Server| {
        let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        output(tool("docker").args(["inspect", "--format", format, &node.container()]))
            .trim()
            .to_owned()
    };
    let slot = old.client().ok("CLUSTER KEYSLOT weir:policies").int();
    old.client().ok(&format!("CLUSTER ADDSLOTS {slot}"));
    other.client().ok(&format!("CLUSTER ADDSLOTS {}", slot + 1));
    for (node, peer) in [(&heir, &old), (&other, &old), (&other, &heir)] {
        node.client().ok(&format!("CLUSTER MEET {} 6379", address(peer)));
    }
    heir.client()
        .await_reply(&format!("CLUSTER REPLICATE {}", old.client().ok("CLUSTER MYID")), "OK");
    heir.await_link();
    old.client().await_reply("CL.SHARE weir:policies SET api 1/1h", "OK");
    heir.catch_up_with(&old);
    other.client().await_reply("CL.POLICY GET api", "1/1h");
    let epoch = |node: &Server| {
        let info = node.client().ok("CLUSTER INFO").to_string();
        info.lines().find(|line| line.starts_with("cluster_current_epoch")).map(str::to_owned)
    };
    eventually("the epochs have settled", || {
        let nodes = other.client().ok("CLUSTER NODES").to_string();
        nodes.contains("slave") && epoch(&old) == epoch(&heir) && epoch(&heir) == epoch(&other)
    });

    output(tool("docker").args(["network", "disconnect", &network.0, &old.container()]));
    heir.client().ok("CLUSTER FAILOVER TAKEOVER");
    heir.client().await_reply("CL.SHARE weir:policies SET api 2/1h", "OK");
    other.client().await_reply("CL.POLICY GET api", "2/1h");
    old.client().expect("CL.POLICY GET api", "1/1h");
    output(tool("docker").args(["network", "connect", &network.0, &old.container()]));
    let mut clients = [&heir, &other].map(Server::client);
    eventually("the old primary has the new table", || {
        clients.iter_mut().for_each(|client| client.expect("CL.POLICY GET api", "2/1h"));
        old.client().ok("CL.POLICY GET api").is("2/1h")
    });
    old.await_link();
    for node in [&old, &heir, &other] {
        node.client().let_pass_ms(1_000);
        node.client().expect("CL.POLICY GET api", "2/1h");
    }
}
