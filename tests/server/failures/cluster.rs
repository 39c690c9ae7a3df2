//! Three primaries, real cluster clients, and slots that move during the load.

use super::load::Load;
use crate::harness::{Cluster, Process, Reply, tool};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

/// The slot of each group of keys goes round all three primaries.
const GROUPS: usize = 3;

fn reshard_under_load<C: FnMut(&str) -> Option<Reply>>(
    connect: impl Fn(&Cluster) -> C + Sync,
    move_slot: fn(&Cluster, &str),
) {
    let cluster = Cluster::start(3, 0);
    let records = Load::during(
        GROUPS,
        || connect(&cluster),
        |load| {
            for group in (0..GROUPS).cycle().take(3 * GROUPS) {
                move_slot(&cluster, &format!("{{{group}}}stock"));
                load.await_progress();
            }
        },
    );
    records.iter().for_each(|records| records.assert_whole(&mut connect(&cluster)));
}

fn redis_rs(cluster: &Cluster) -> impl FnMut(&str) -> Option<Reply> + use<> {
    use redis::cluster::ClusterClient;
    use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
    let mut connection = ClusterClient::new([cluster.url()]).unwrap().get_connection().unwrap();
    move |line| {
        let words = shlex::split(line).unwrap();
        // It takes a command's first argument for the key, so a numkeys command needs a route.
        let key = words.iter().find(|word| word.starts_with('{')).unwrap();
        let route = SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
        match connection
            .route_command(redis::Cmd::new().arg(&words), RoutingInfo::SingleNode(route))
        {
            Ok(value) => Some(value.into()),
            Err(error) => Some(Reply::Error(error.code().expect("an error from a server").into())),
        }
    }
}

fn redis_py(cluster: &Cluster) -> impl FnMut(&str) -> Option<Reply> + use<> {
    let mut command = tool("python");
    command.args(["tests/server/failures/relay.py", &cluster.url()]);
    let mut relay = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let (mut replies, mut parser) =
        (BufReader::new(relay.0.stdout.take().unwrap()), redis::Parser::new());
    move |line| {
        writeln!(relay.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        assert!(!replies.fill_buf().unwrap().is_empty(), "the relay has ended");
        Some(parser.parse_value(&mut replies).unwrap().into())
    }
}

#[test]
fn redis_rs_loses_no_count_or_hold() {
    reshard_under_load(redis_rs, Cluster::move_slot_by_keys);
}

#[test]
fn redis_py_loses_no_count_or_hold() {
    reshard_under_load(redis_py, Cluster::move_slot_by_keys);
}

/// `make test-matrix` has servers with it and servers without, and runs it on exactly the former.
#[test]
#[ignore = "needs Redis 8.4 or Valkey 9; make test-matrix runs it on those"]
fn atomic_slot_migration_loses_no_count_or_hold() {
    assert!(Cluster::start(1, 0).can_move_slots_at_once(), "this server has no atomic migration");
    reshard_under_load(redis_rs, Cluster::move_slot_at_once);
}
