//! The programs in `examples/`.

use crate::harness::{Cluster, Launch, Process, eventually, free_port, output, tool};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

fn example(name: &str, url: &str) -> Command {
    let mut command = tool("python");
    command.arg(format!("examples/{name}.py")).env("REDIS_URL", url);
    command
}

fn lines_of(name: &str) -> Vec<String> {
    let server = Launch::weir().start();
    output(&mut example(name, &server.url())).lines().map(str::to_owned).collect()
}

#[test]
fn the_gateway_sends_its_headers_and_spares_the_other_limits() {
    let (server, port) = (Launch::weir().start(), free_port());
    let _gateway = Process::spawn(
        example("gateway", &server.url())
            .env("PORT", port.to_string())
            .stderr(std::process::Stdio::null()),
    );
    eventually("the gateway listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let get = |user: &str| {
        let (mut stream, mut response) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        write!(stream, "GET / HTTP/1.0\r\nX-User: {user}\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    };
    for remaining in (0..5).rev() {
        let response = get("a");
        let headers = format!(
            "RateLimit-Limit: 5\r\nRateLimit-Remaining: {remaining}\r\nRateLimit-Reset: 60\r\n"
        );
        assert!(response.contains(" 200 ") && response.contains(&headers), "{response}");
    }
    for _ in 0..30 {
        let response = get("a");
        assert!(response.contains(" 429 ") && response.contains("Retry-After: "), "{response}");
    }
    assert!(get("b").contains(" 200 "));
}

#[test]
fn the_flash_sale_sells_two() {
    assert_eq!(
        lines_of("flash_sale"),
        ["a bought", "a has one already", "b walked away", "c bought", "d sold out"]
    );
}

#[test]
fn the_token_proxy_pays_for_what_it_used() {
    let lines = lines_of("token_proxy");
    assert_eq!(lines[..3], ["used 500 tokens", "used 5500 tokens", "used 1000 tokens"]);
    assert!(lines[3].starts_with("refused; try again in "), "{lines:?}");
}

#[test]
fn the_login_locks() {
    let expected = [
        "wrong; 2 left",
        "welcome",
        "wrong; 2 left",
        "wrong; 1 left",
        "wrong; 0 left",
        "locked for 30 minutes",
    ];
    assert_eq!(lines_of("login"), expected);
}

#[test]
fn no_crawler_goes_before_its_turn() {
    let lines = lines_of("crawler");
    assert_eq!(lines.len(), 8);
    for (turn, line) in lines.iter().enumerate() {
        assert!(
            line.split(' ').nth(2).unwrap().parse::<usize>().unwrap() >= turn * 100,
            "{lines:?}"
        );
    }
}

#[test]
fn a_hot_key_keeps_its_limit_when_leased_or_split() {
    assert_eq!(lines_of("hot_key_lease"), ["250 of 1000 allowed, with 5 calls"]);
    let cluster = Cluster::start(3, 0);
    assert_eq!(
        output(&mut example("hot_key_shards", &cluster.url())),
        "300 of 1000 allowed, over 3 shards\n"
    );
}
