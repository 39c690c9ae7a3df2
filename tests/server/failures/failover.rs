//! Sentinel replaces a primary that was killed.

use super::load::{Load, reconnecting};
use super::records::Records;
use crate::harness::{Group, Launch, eventually};

/// The records, and the group as it is afterwards.
fn fail_over(needs_replica: bool) -> (Records, Group) {
    let mut group = Group::start(2);
    let sockets: Vec<_> =
        group.nodes.iter().map(|node| (node.port(), node.path("socket"))).collect();
    let sentinel = &group.sentinel;
    let locate = || {
        let port = sentinel.client().ok("SENTINEL GET-MASTER-ADDR-BY-NAME weir")[1].int();
        sockets.iter().find(|(own, _)| i64::from(*own) == port).unwrap().1.clone()
    };
    let mut records = Load::during(
        1,
        || reconnecting(locate, needs_replica),
        |load| {
            group.nodes[0].kill();
            eventually("Sentinel has promoted the replica", || locate() == sockets[1].1);
            // WAIT needs a replica again.
            let successor = Launch::weir().replica_of(&group.nodes[1]);
            load.await_progress();
            group.nodes.push(successor);
        },
    );
    (records.remove(0), group)
}

#[test]
fn with_wait_no_acknowledged_sale_is_lost_or_oversold() {
    let (records, group) = fail_over(true);
    records.assert_whole(&mut reconnecting(|| group.nodes[1].path("socket"), false));
}

#[test]
fn without_wait_the_last_calls_may_be_lost_but_never_in_part() {
    let (records, group) = fail_over(false);
    let mut channel = reconnecting(|| group.nodes[1].path("socket"), false);
    records.assert_consistent(&mut channel);
    println!(
        "of {} acknowledged calls, lost: {:?}",
        records.acknowledged(),
        records.losses(&mut channel)
    );
}
