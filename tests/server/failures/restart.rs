//! A server that is killed, or that forks to save.

use super::load::{Load, reconnecting};
use crate::harness::{Launch, eventually};

#[test]
fn kill_9_with_appendfsync_always_loses_nothing_acknowledged() {
    let mut server = Launch::weir().config("appendonly yes\nappendfsync always").start();
    let socket = server.path("socket");
    let connect = || reconnecting(|| socket.clone(), false);
    let records = Load::during(1, connect, |load| {
        for _ in 0..3 {
            // A kill can also tear a write to the AOF, which needs `redis-check-aof`. A stop can't.
            server.signal(libc::SIGSTOP);
            std::thread::sleep(std::time::Duration::from_millis(50));
            server.restart();
            load.await_progress();
        }
    });
    server.restart();
    records[0].assert_whole(&mut connect());
}

#[test]
fn snapshots_and_rewrites_during_writes_in_place_are_whole() {
    let mut server = Launch::weir().config("appendonly yes\nappendfsync always").start();
    let (socket, mut client) = (server.path("socket"), server.client());
    let connect = || reconnecting(|| socket.clone(), false);
    let records = Load::during(1, connect, |load| {
        for command in ["BGSAVE", "BGREWRITEAOF"].repeat(3) {
            client.ok(command);
            load.await_progress();
            let states =
                ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
            eventually("the child is done", || {
                states.iter().all(|state| client.info("persistence", state) == "0")
            });
        }
    });
    assert_eq!(client.info("persistence", "aof_last_bgrewrite_status"), "ok");
    server.restart();
    records[0].assert_whole(&mut connect());

    server.edit_config(|text| text.replace("appendonly yes", ""));
    server.restart();
    records[0].assert_consistent(&mut connect());
    assert!(!records[0].losses(&mut connect()).is_empty(), "the snapshot is from before the end");
}
