//! What becomes of commands: their order, their errors, waiting, clusters and lost replies.

use super::{in_front_of, on_each_store, start};
use crate::harness::without_module;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use weir_harness::{Cluster, Launch, Reply, Server, calls, eventually};

#[test]
fn a_pipeline_acts_and_is_answered_in_order() {
    let round = [
        ("CL.SHARE weir:policies SET p 'total 5'", "OK"),
        ("CL.TAKE a @p COST 2", "[0, 5, 3, 0, -1, 2, ok]"),
        ("cl.incr n 7", "[0, 7, 7, -1, ok]"),
        ("PING", "PONG"),
        (
            "CL.MTAKE 2 b a 'total 9' 1 @p 3",
            "[0, 0, [[0, 9, 8, 0, -1, 1, ok], [0, 5, 0, 0, -1, 3, ok]]]",
        ),
        ("CL.SHARE weir:policies SET p 'total 6'", "OK"),
        ("CL.PEEK c @p", "[0, 6, 6, 0, 0, 0, ok]"),
        ("CL.DECR n 3", "[0, 4, 3, -1, ok]"),
        ("DEL a b c n", "3"),
        ("CL.INFO a", "nil"),
    ];
    on_each_store("", |gateway| {
        let exchanges = || round.iter().cycle().take(30 * round.len());
        let replies = gateway.redis_client().pipeline(exchanges().map(|it| it.0.to_owned()));
        for (reply, (command, expected)) in replies.iter().zip(exchanges()) {
            assert!(reply.is(expected), "{command} => {reply}");
        }
    });
}

#[test]
fn the_commands_of_a_pipeline_on_different_keys_go_to_the_server_together() {
    let server = Launch::managed().start();
    let gateway = start(&without_module(&server.url()));
    let mut client = gateway.redis_client();
    client.ok("CL.TAKE warm-up 1/h");
    let replies = client.pipeline((0..64).map(|key| format!("CL.TAKE {key} 1/h")));
    assert!(replies.iter().all(Reply::is_allowed) && calls(&server, "evalsha") < 32);
}

#[test]
fn a_mistake_gets_an_error_that_names_it_and_the_connection_carries_on() {
    on_each_store("", |gateway| {
        let mut client = gateway.redis_client();
        client.script(
            "GET k !! unknown command 'GET': weir-gateway serves only Weir's commands and DEL
             EVAL 'return 1' 0 !! unknown command
             CL.STATS !! concerns one server
             CL.TAKE k !! usage: CL.TAKE key limit
             CL.TAKE k fixed 5/h !! put it in quotes
             CL.TAKE k 5/h BLOCK soon !! BLOCK
             CL.MTAKE 3 a b 1/s 1 !! keys
             CL.THROTTLE k x 1 1 !! Cell error
             DEL !! wrong number of arguments
             SELECT 1 !! only database 0
             CL.TAKE k 'total 1' ID block => [0, 1, 0, 0, -1, 1, ok]
             CL.TAKE k 'total 1' => [1, 1, 0, -1, -1, 0, limited]",
        );
        for words in [&[&b"x\r\n+OK\xff"[..]][..], &[b"CL.TAKE", b"k", b"x\r\n+OK\xff"]] {
            assert!(client.run_words(words).to_string().contains(r"x\r\n+OK\xff"));
        }
        client.expect("PING", "PONG");
        let count = |result| format!(r#"commands_total{{command="cl.take",result="{result}"}}"#);
        assert_eq!(["ok", "refused"].map(|result| gateway.metric(&count(result))), [1, 1]);
        assert_eq!(gateway.metric(r#"store_errors_total{kind="other"}"#), 0);
    });
}

#[test]
fn block_waits_on_a_server_with_the_module_and_holds_up_nobody_else() {
    let server = Launch::weir().start();
    let (gateway, mut admin) = (in_front_of(&server), server.client());
    let [mut waiter, mut quitter, mut other] = [(); 3].map(|()| gateway.redis_client());
    let mut await_line = |length: &str| {
        eventually("the line has its length", || admin.info("weir", "weir_waiting") == length);
    };
    other.ok("CL.TAKE k 'concurrent 1' ID first HOLD 1h");
    quitter.send("CL.MTAKE 1 k 'concurrent 1' 1 BLOCK 1h ID gone HOLD 1h");
    await_line("1");
    waiter.send_together(&[
        "PING",
        "CL.TAKE k 'concurrent 1' ID block block 1h HOLD 1h",
        "ECHO after",
    ]);
    assert!(waiter.receive().unwrap().is("PONG"));
    await_line("2");
    drop(quitter);
    await_line("1");
    other.ok("CL.RELEASE 1 k first");
    assert!(waiter.receive().unwrap().is_allowed() && waiter.receive().unwrap().is("after"));

    let plain = Launch::managed().start();
    for flags in [String::new(), without_module(&plain.url())] {
        let gateway = start(&flags);
        let mut client = gateway.redis_client();
        assert!((0..3).all(|_| client.ok("CL.TAKE k 1/50ms BLOCK 1m").is_allowed()));
    }
}

#[test]
fn a_cluster_looks_like_one_server_except_for_keys_in_several_slots() {
    let (plain, weir) = (Cluster::start_with(3, 0, Launch::managed), Cluster::start(3, 0));
    for flags in [without_module(&plain.url()), format!("--url {}", weir.url())] {
        start(&flags).redis_client().script(
            "CL.INCR a => [0, 1, 1, -1, ok]
             CL.INCR b => [0, 1, 1, -1, ok]
             CL.MTAKE 2 {c}1 {c}2 1/h 1 1/h 1 => [0, 0, [[0, 1, 0, 0, *, 1, ok], [0, 1, 0, 0, *, 1, ok]]]
             CL.MTAKE 2 d e 1/h 1 1/h 1 !! need a common hash tag
             DEL a b {c}1 {c}2 d e => 4",
        );
    }
}

/// The URL of a relay that closes the connection in place of the reply to any call on the key `doomed`.
fn relay_that_loses_replies(server: &Server) -> String {
    let (listener, socket) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.path("socket"));
    let url = format!("redis://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let Ok(mut server) = UnixStream::connect(&socket) else { return };
            let mut way_back = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut way_back.0, &mut way_back.1));
            std::thread::spawn(move || {
                let mut request = [0; 65_536];
                while let Ok(length @ 1..) = client.read(&mut request) {
                    if request[..length].windows(6).any(|bytes| bytes == b"doomed") {
                        client.shutdown(std::net::Shutdown::Both).unwrap();
                    }
                    server.write_all(&request[..length]).unwrap();
                }
            });
        }
    });
    url
}

#[test]
fn a_write_whose_reply_is_lost_is_an_outage_and_is_made_once() {
    for (server, flags) in [(Launch::weir(), ""), (Launch::plain(), "--no-module")] {
        let server = server.start();
        let gateway = start(&format!("--url {} {flags}", relay_that_loses_replies(&server)));
        let mut client = gateway.redis_client();
        client.script("CL.INCR warm-up\nCL.INCR doomed !! UNAVAILABLE \nCL.INCR warm-up");
        eventually("the write arrives", || !server.client().ok("GET doomed").is("nil"));
        server.client().expect("GET doomed", "1");
    }
}
