//! Requests past the stated bounds.

use crate::harness::{Gateway, METHOD, request};
use std::io::Write;
use std::process::Stdio;
use weir_harness::{eventually, tool};

const RULES: &str = "domain: d\ndescriptors: [{key: k, rate_limit: {limit: 5/1d}}]";

#[test]
fn a_request_past_a_bound_is_refused_and_charges_nothing() {
    let gateway = Gateway::start(RULES, "");
    let distinct = |count| (0..count).map(|it| format!("k=v{it} ")).collect::<String>();
    assert_eq!(gateway.ask(&distinct(256)).status, 200);
    for (descriptors, cause) in [
        (format!("k=1 {}", distinct(256)), "1 to 256 descriptors"),
        (String::new(), "1 to 256 descriptors"),
        (format!("k=1 {}", ["k=1"; 33].join(",")), "over 32 entries"),
    ] {
        let response = gateway.ask(&descriptors);
        assert!(response.status == 400 && response.body.contains(cause), "{response:?}");
    }
    for body in ["", "{}", r#"{"domain": 1}"#, r#"{"domian": "d"}"#, &"[".repeat(100_000)] {
        assert_eq!(gateway.connect().send("POST /json", "", body).status, 400);
    }
    let large = format!("k=1 k={}", "x".repeat(1 << 20));
    assert_eq!(gateway.ask(&large).status, 413);
    assert_eq!(gateway.auth("GET /", &"X-A: 1\n".repeat(300)).status, 431);
    assert_eq!(gateway.auth("GET /", &format!("X-A: {}", "x".repeat(300_000))).status, 431);

    let mut grpcurl = tool("grpcurl");
    grpcurl.args(["-plaintext", "-d", "@", &gateway.grpc, METHOD]);
    let mut grpcurl = grpcurl.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    grpcurl.stdin.take().unwrap().write_all(request(&large).to_string().as_bytes()).unwrap();
    let fault = String::from_utf8(grpcurl.wait_with_output().unwrap().stderr).unwrap();
    assert!(fault.contains("at most 1048576 bytes"), "{fault}");
    assert_eq!(gateway.ask("k=1").summary(), "200 4");
}

#[test]
fn a_connection_past_the_bound_is_closed_and_the_others_go_on() {
    let gateway = Gateway::start(RULES, "--max-connections 2");
    let mut open = [gateway.connect(), gateway.connect()];
    assert!(gateway.connect().try_send("GET /healthcheck", b"", "").is_none());
    assert_eq!(open.each_mut().map(|it| it.ask("k=1").summary()), ["200 4", "200 3"]);
    let page = open[0].send("GET /metrics", "", "").body;
    assert!(page.contains("weir_gateway_refused_connections_total 1\n"));
    drop(open);
    eventually("there is room", || gateway.connect().try_send("GET /metrics", b"", "").is_some());
}

#[test]
fn callers_add_no_series_to_the_metrics() {
    let rules =
        "domain: d\ndescriptors: [{key: k, rate_limit: {name: \"a\\\"\\nb\", limit: 5/1d}}]";
    let gateway = Gateway::start(rules, "");
    let series_after = |caller| {
        gateway.ask(&format!("k={caller} {caller}=1 {caller}=2,@1/HOUR"));
        gateway.connect().send("GET /metrics", "", "").body.lines().count()
    };
    assert_eq!(series_after("ann"), series_after("bob"));
    assert_eq!(gateway.metric(r#"decisions_total{rule="a\"\nb",reason="ok"}"#), 2);
}
