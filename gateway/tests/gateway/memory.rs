//! The gateway's memory under many callers, and under requests that never end.

use crate::grpc::{begin, connect};
use crate::harness::{Gateway, METHOD};
use std::time::Duration;
use weir_harness::eventually;

const RULES: &str = "domain: d\ndescriptors: [{key: k, rate_limit: {limit: 5/1d}}]";
const MIB: usize = 1 << 20;

/// A figure of the process, such as its peak in memory, in KiB.
fn kib(gateway: &Gateway, name: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.process.0.id()));
    let status = status.unwrap();
    status.split_whitespace().skip_while(|it| *it != name).nth(1).unwrap().parse().unwrap()
}

#[tokio::test]
async fn grpc_calls_take_no_memory_for_bytes_that_they_only_announce() {
    for method in [METHOD, "grpc.health.v1.Health/Check"] {
        let gateway = Gateway::start(RULES, "");
        let (client, before, mut calls) =
            (connect(&gateway).await, kib(&gateway, "VmHWM:"), vec![]);
        for _ in 0..1_000 {
            calls.push(begin(&client, method, MIB, 0).await);
        }
        // This one is refused at once, and so shows that those before it have been read.
        let (refusal, _stream) = begin(&client, METHOD, MIB + 1, 0).await;
        assert_eq!(refusal.await.unwrap().headers()["grpc-status"], "11");
        let grown = kib(&gateway, "VmHWM:") - before;
        assert!(grown < 40_000, "{method} grew by {grown} KiB");
    }
}

#[tokio::test]
async fn unfinished_calls_share_64_mib_and_one_past_that_is_refused() {
    let gateway = Gateway::start(RULES, "");
    let (client, mut responses, mut streams) = (connect(&gateway).await, vec![], vec![]);
    for _ in 0..70 {
        let (response, stream) = begin(&client, METHOD, MIB, MIB - 1).await;
        responses.push(response);
        streams.push(stream);
    }
    let first = futures_util::future::select_all(responses);
    let (first, ..) = tokio::time::timeout(Duration::from_secs(90), first).await.unwrap();
    let message = first.unwrap().into_body().data().await.unwrap().unwrap();
    let over_limit = [0, 0, 0, 0, 2, 1 << 3, 2];
    assert_eq!(message, over_limit[..]);
    let is_served = tokio::task::spawn_blocking(move || gateway.auth("GET /", "").status == 200);
    assert!(is_served.await.unwrap());
}

#[test]
fn redis_clients_that_never_log_in_take_little_memory() {
    let gateway = Gateway::start(RULES, "--resp 127.0.0.1:0 --resp-password s3cret");
    let (before, large) = (kib(&gateway, "VmHWM:"), vec![b'x'; 1_000_000]);
    let unfinished = [b"*2\r\n$4\r\nAUTH\r\n$1000001\r\n", &large[..]].concat();
    let mut clients: Vec<_> = (0..100).map(|_| gateway.redis_client()).collect();
    for client in &mut clients {
        client.send_bytes(&unfinished);
    }
    let grown = kib(&gateway, "VmHWM:") - before;
    assert!(grown < 25_000, "it grew by {grown} KiB");
    eventually("all are refused", || gateway.metric("bad_requests_total") == 100);

    let pipeline = [vec![&b"AUTH"[..], b"s3cret"], vec![b"ECHO", &large]];
    assert!(gateway.redis_client().pipeline_words(&pipeline)[1].bytes() == large);
}

#[test]
fn distinct_callers_leave_its_memory_bounded() {
    let gateway = Gateway::start(RULES, "--max-keys 1000");
    let mut connection = gateway.connect();
    let mut peak_kib_after = |batches: std::ops::Range<u32>| {
        for batch in batches {
            let callers = (0..250).map(|caller| format!("k={batch:0>190}-{caller} "));
            assert_eq!(connection.ask(&callers.collect::<String>()).status, 200);
        }
        kib(&gateway, "VmHWM:")
    };
    let (before, after) = (peak_kib_after(0..20), peak_kib_after(20..120));
    // The names alone of these 25,000 keys take 5,000 KiB.
    assert!(after < before + 3_000, "from {before} to {after} KiB");
}
