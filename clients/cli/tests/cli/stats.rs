use crate::servers::{Cluster, address_of, tcp_url};
use crate::support::{run, take_on_each_shard};
use serde_json::json;

#[test]
fn every_shard_is_summed_and_one_that_is_down_is_named() {
    let mut cluster = Cluster::start(3, 1);
    for _ in 0..3 {
        take_on_each_shard(&cluster, "@api total 2");
    }
    let replica = tcp_url(&cluster.nodes[3]);
    let stats = run(&replica, "stats --json");
    assert_eq!(
        stats.json()["api"],
        json!({ "allowed": 6, "refused": 3, "shadowed": 0, "units": 6 })
    );
    assert_eq!(stats.err, "");

    cluster.nodes[1].kill();
    let stats = run(&replica, "stats");
    assert_eq!((stats.code, &stats.lines()[0][..]), (0, "NAME ALLOWED REFUSED SHADOWED UNITS"));
    assert!(stats.lines().contains(&"api 4 2 0 4".into()), "{stats:?}");
    assert!(
        stats
            .err
            .starts_with(&format!("Left out: primary {} is down", address_of(&cluster.nodes[1]))),
        "{stats:?}"
    );
}
