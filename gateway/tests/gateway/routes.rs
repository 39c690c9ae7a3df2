//! `/auth` and its routes.

use crate::harness::{Gateway, keys, program};
use weir_client::hashed;
use weir_harness::Launch;

#[test]
fn with_no_flags_it_limits_in_memory_and_says_so() {
    let gateway = Gateway::launch(program(), tempfile::tempdir().unwrap(), "");
    let mut connection = gateway.connect();
    let first = connection.auth("GET /", "");
    assert_eq!((first.status, first.header("x-ratelimit-remaining")), (200, Some("59")));
    assert!((0..1_000).any(|_| connection.auth("GET /", "").status == 429));
    assert!(gateway.log().contains("no --url") && gateway.log().contains("no --config"));
    assert_eq!(connection.send("GET /healthcheck", "", "").body, "OK");
}

#[test]
fn a_route_applies_if_every_part_of_its_match_holds_and_its_exception_does_not() {
    let rules = "routes:
- {name: login, match: {methods: [post, PUT], path: /login}, limit: total 0}
- {name: api, match: {path: [/api/*, '*.zip']}, except: {addresses: 10.0.0.0/8}, limit: total 0}
- {name: shop, match: {hosts: ['*.Shop.test', '[::1]']}, limit: total 0}
- {name: net, match: {addresses: [198.51.100.7, '2001:db8::/32']}, limit: total 0}";
    let gateway = Gateway::start(rules, "");
    let refused = [
        "POST /login",
        "put /login/",
        "POST //login?a=/b",
        "POST /%6cogin",
        "POST /x/../login",
        "POST /../x%2f%2e%2e/./login#top",
        "GET /api/",
        "GET /api/a/b 11.0.0.1",
        "GET /files/a.zip",
        "GET / ::ffff:198.51.100.7",
        "GET / [2001:db8:1::1]:443",
    ];
    for visit in refused {
        assert_eq!(gateway.auth(visit, "").status, 429, "{visit}");
    }
    for visit in ["GET /login", "POST /login2", "GET /apis", "GET /api/a 10.1.2.3", "GET /?/api/"] {
        assert_eq!(gateway.auth(visit, "").status, 200, "{visit}");
    }
    let on_host = |host| gateway.auth("GET /", &format!("X-Forwarded-Host: {host}")).status;
    assert_eq!(["EU.shop.test.:8443", "[::1]:80", "shop.test"].map(on_host), [429, 429, 200]);

    let fault = gateway.auth("POST", "");
    assert!(fault.status == 400 && fault.body.contains("X-Forwarded-Uri"), "{fault:?}");
}

#[test]
fn keys_are_the_name_and_the_escaped_parts() {
    let server = Launch::weir().start();
    let rules = "routes:
- {name: all, match: {path: /all}, limit: 9/h}
- {name: ip, match: {path: /ip}, by: address, limit: 9/h}
- {name: url, match: {path: /url/*}, by: [method, host, path], limit: 9/h}
- {name: user, match: {path: /user}, by: ['Header: X-User'], limit: 9/h}
- {name: key, match: {path: /key}, by: [secret:x-key], limit: 9/h}";
    let gateway = Gateway::on(&server, rules, "--trusted-proxies 10.0.0.0/8,192.0.2.1");
    let key_of = |visit, headers: &str| {
        server.client().ok("FLUSHALL");
        assert_eq!(gateway.auth(visit, headers).status, 200);
        keys(&server)
    };
    assert_eq!(key_of("GET /all", ""), "all");
    assert_eq!(key_of("GET /ip", ""), "ip:127.0.0.1");
    assert_eq!(key_of("GET /ip 1.1.1.1, 203.0.113.9, 192.0.2.1, 10.0.0.1", ""), "ip:203.0.113.9");
    assert_eq!(key_of("GET /ip 2001:db8::7", ""), "ip:2001%3Adb8%3A%3A/64");
    assert_eq!(key_of("get /url//%61?b", "X-Forwarded-Host: A.test"), "url:GET:a.test:/url/a");
    assert_eq!(key_of("GET /user", "X-User: {eve}:1"), "user:%7Beve%7D%3A1");
    assert_eq!(key_of("GET /user 203.0.113.9", ""), "user:address:203.0.113.9");
    assert_eq!(key_of("GET /user", &format!("X-User: {}", "x".repeat(9_000))).len(), 70);
    assert_eq!(key_of("GET /key", "X-Key: s3cret"), format!("key:{}", hashed("s3cret")));
}

#[test]
fn every_route_applies_and_a_refusal_charges_none() {
    let rules = "routes:
- {name: site, limit: total 10}
- {name: search, match: {path: /search}, cost: 2, limit: fixed 3/1h}";
    let gateway = Gateway::start(rules, "--header-style draft8");
    let grant = gateway.auth("GET /search", "");
    assert_eq!(grant.header("ratelimit"), Some(r#""search";r=1;t=3600, "site";r=9;t=0"#));
    let refusal = gateway.auth("GET /search", "");
    assert!(refusal.status == 429 && refusal.header("retry-after").is_some());
    for (query, status) in [("refuse=403", 403), ("refuse=200", 429)] {
        let line = format!("POST /auth?{query}");
        assert_eq!(gateway.connect().send(&line, "X-Forwarded-Uri: /search", "").status, status);
    }
    assert_eq!(gateway.auth("GET /", "").header("x-ratelimit-remaining"), Some("8"));
    assert_eq!(gateway.metric(r#"decisions_total{rule="search",reason="limited"}"#), 3);
    assert_eq!(gateway.metric("decision_seconds_count"), 5);
    assert_eq!(
        Gateway::start("routes: [{name: a, limit: total 0}]", "--shadow-mode")
            .auth("GET /", "")
            .status,
        200
    );
}

#[test]
fn a_ban_an_override_and_a_shared_policy_reach_routes() {
    let server = Launch::weir().start();
    let gateway = Gateway::on(&server, "routes: [{name: web, by: address, limit: 5/h}]", "");
    let mut client = server.client();
    client.ok("CL.SUSPEND web:192.0.2.1 1h");
    client.ok("CL.OVERRIDE web:192.0.2.2 SET 100/h");
    client.ok("CL.SHARE weir:policies SET web 20/h");
    assert_eq!(gateway.auth("GET / 192.0.2.1", "").status, 429);
    for (visit, limit) in [("GET / 192.0.2.2", "100"), ("GET / 192.0.2.3", "20")] {
        assert_eq!(gateway.auth(visit, "").header("x-ratelimit-limit"), Some(limit));
    }
    assert_eq!(client.ok("CL.STATS").field("web").field("allowed").int(), 2);
}
