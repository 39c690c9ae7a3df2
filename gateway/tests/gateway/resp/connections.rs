//! The handshake, the password, the bounds and the drain.

use super::{in_front_of, start};
use crate::harness::program;
use std::net::TcpListener;
use weir_harness::{Client, Launch, Reply, eventually};

#[test]
fn hello_chooses_the_protocol_from_its_own_reply_on() {
    let gateway = start("");
    let mut client = gateway.redis_client();
    client.script(
        "CL.TAKE k 'total 5'
         CLIENT SETINFO lib-name x => OK
         client setname x => OK
         SELECT 0 => OK
         COMMAND DOCS => []
         HELLO 4 !! NOPROTO
         HELLO 3 SETNAME !! write HELLO
         AUTH s3cret !! has no password",
    );
    assert_eq!(client.info("", "loading"), "0");
    let lines = ["CL.INFO k", "HELLO 3 SETNAME x", "HELLO", "CL.INFO k", "HELLO 2", "QUIT", "PING"];
    client.send_together(&lines);
    let replies: Vec<_> = std::iter::from_fn(|| client.receive()).collect();
    let are_maps: Vec<_> = replies.iter().map(|reply| matches!(reply, Reply::Map(_))).collect();
    assert_eq!(are_maps, [false, true, true, true, false, false]);
    assert_eq!(replies[0].items(), replies[3].items());
    assert!(replies[2].field("mode").is("standalone") && replies[5].is("OK"));
}

#[test]
fn nothing_runs_before_the_password_is_given() {
    let gateway = start("--resp-password s3cret");
    gateway.redis_client().script(
        "CL.INCR n !! NOAUTH
         HELLO 3 !! NOAUTH
         AUTH wrong !! WRONGPASS
         AUTH '' !! WRONGPASS
         AUTH app s3cret !! WRONGPASS
         HELLO 3 AUTH default wrong !! WRONGPASS
         DEL n !! NOAUTH",
    );
    for (login, count) in
        ["AUTH s3cret", "AUTH default s3cret", "HELLO 3 AUTH default s3cret"].iter().zip(1..)
    {
        let replies = gateway.redis_client().pipeline([login.to_string(), "CL.INCR n".into()]);
        assert_eq!(replies[1][1].int(), count);
    }
    assert!(!gateway.log().contains("s3cret"));
}

#[test]
fn without_a_password_it_listens_only_on_loopback() {
    // The test has the port, so the gateway can't open it to other hosts even if it tries.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    for (password, words) in
        [(None, "needs a password"), (Some(""), "needs a password"), (Some("x"), "can't listen")]
    {
        let mut command = program();
        command.args(["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--resp", &address]);
        let done = command.envs(password.map(|it| ("WEIR_RESP_PASSWORD", it))).output().unwrap();
        let log = String::from_utf8(done.stderr).unwrap();
        assert!(done.status.code() == Some(1) && log.contains(words), "{log}");
    }
}

#[test]
fn a_bad_or_oversized_frame_ends_only_its_own_connection() {
    let gateway = start("");
    let (mut bystander, mut slow) = (gateway.redis_client(), gateway.redis_client());
    slow.send_bytes(b"*2\r\n$4\r\nECHO\r\n$4\r\nsl");
    let word = format!("$600000\r\n{}\r\n", "x".repeat(600_000));
    let frames = [
        ("POST / HTTP/1.1\r\n\r\n".to_owned(), "expected '*' and a length"),
        ("*-1\r\n".into(), "expected '*' and a length"),
        ("*0\r\n".into(), "1 to 4096 words"),
        ("*4097\r\n".into(), "1 to 4096 words"),
        (format!("*{}", "9".repeat(99)), "expected '*' and a length"),
        ("*1\r\n:1\r\n".into(), "expected '$' and a length"),
        ("*1\r\n".repeat(100_000), "expected '$' and a length"),
        ("*1\r\n$2\r\nPING\r\n".into(), "the length that was announced"),
        ("*1\r\n$1048576\r\n".into(), "at most 1048576 bytes"),
        (format!("*1\r\n${}\r\n", u64::MAX), "at most 1048576 bytes"),
        (format!("*2\r\n{word}{word}"), "at most 1048576 bytes"),
    ];
    for ((frame, words), count) in frames.iter().zip(1..) {
        let mut client = gateway.redis_client();
        client.send_bytes(format!("*2\r\n$7\r\nCL.INCR\r\n$1\r\nn\r\n{frame}").as_bytes());
        assert_eq!(client.receive().unwrap()[1].int(), count);
        let error = client.receive().unwrap().to_string();
        assert!(error.contains("ERR Protocol error") && error.contains(words), "{error}");
        assert_eq!(client.receive(), None);
        bystander.expect("PING", "PONG");
    }
    assert_eq!(gateway.metric("bad_requests_total"), frames.len() as u64);
    slow.send_bytes(b"ow\r\n");
    assert!(slow.receive().unwrap().is("slow"));

    let keys: String = (0..1_000).map(|key| format!(" {key}")).collect();
    assert!(bystander.ok(&format!("CL.MTAKE 1000{keys}{}", " 1/h 1".repeat(1_000))).is_allowed());
    let large = vec![b'x'; 1_000_000];
    assert!(bystander.run_words(&[&b"ECHO"[..], &large]).bytes() == large);
}

#[test]
fn a_connection_past_the_bound_is_closed_until_a_place_is_free() {
    let gateway = start("--max-connections 2");
    let served = || {
        let mut client = gateway.redis_client();
        client.try_run("PING").map(|_| client)
    };
    let (first, _second) = (served().unwrap(), served().unwrap());
    assert!(served().is_none());
    assert_eq!(gateway.metric("refused_connections_total"), 1);
    drop(first);
    eventually("there is a place", || served().is_some());
}

#[test]
fn sigterm_closes_the_port_and_answers_what_has_arrived() {
    let server = Launch::weir().start();
    let (mut gateway, mut admin) = (in_front_of(&server), server.client());
    let (mut busy, mut idle) = (gateway.redis_client(), gateway.redis_client());
    idle.ok("CL.INCR n");
    admin.ok("CLIENT PAUSE 60000 WRITE");
    busy.send_together(&["CL.INCR n", "CL.INCR n"]);
    eventually("the command waits", || admin.info("clients", "blocked_clients") == "1");
    gateway.process.signal(libc::SIGTERM);
    assert_eq!(idle.receive(), None);
    assert!(Client::connect_to_port(&gateway.resp).is_none());
    admin.ok("CLIENT UNPAUSE");
    let counts: Vec<_> = std::iter::from_fn(|| busy.receive()).map(|it| it[1].int()).collect();
    assert_eq!(counts, [2, 3]);
    assert!(gateway.process.0.wait().unwrap().success());
    assert!(!gateway.log().contains("still open"));
}
