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
        "POST /LOGIN",
        "POST /login;x=1",
        "GET /api/a/..%2F..%2Fb",
        "GET /api/a 203.0.113.9, 10.1.2.3",
        "GET /api/a unknown, 10.1.2.3",
        "GET /api/",
        "GET /api/a/b 11.0.0.1",
        "GET /files/a.zip",
        "GET / ::ffff:198.51.100.7",
        "GET / [2001:db8:1::1]:443",
    ];
    for visit in refused {
        assert_eq!(gateway.auth(visit, "").status, 429, "{visit}");
    }
    for visit in [
        "GET /login",
        "POST /login2",
        "GET /apis",
        "GET /api/a 10.1.2.3",
        "GET /api/a , 10.0.0.1, 10.1.2.3",
        "GET /?/api/",
    ] {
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
- {name: auth, match: {path: /auth}, by: [secret:authorization], limit: 9/h}
- {name: org, match: {path: ['/orgs/{id}/*', /o/:id]}, by: [path:id], limit: 9/h}
- {name: query, match: {path: /query}, by: [query:Org, secret:query:key], limit: 9/h}
- {name: cookie, match: {path: /cookie}, by: [cookie:sid], limit: 9/h}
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
    assert_eq!(key_of("GET /user", "X-User: a\nX_User: b"), "user:a user:b");
    assert_eq!(key_of("GET /user 203.0.113.9", ""), "user:address:203.0.113.9");
    assert_eq!(key_of("GET /user", &format!("X-User: {}", "x".repeat(9_000))).len(), 70);
    assert_eq!(key_of("GET /key", "X-Key: s3cret"), format!("key:{}", hashed("s3cret")));
    assert_eq!(key_of("GET /ip 64:ff9b::192.0.2.7", ""), "ip:192.0.2.7");
    for line in ["Bearer k", "bearer k", "Bearer  k"] {
        let key = key_of("GET /auth", &format!("Authorization: {line}"));
        assert_eq!(key, format!("auth:{}", hashed("Bearer k")));
    }
    assert_eq!(
        key_of("GET /auth", "Authorization: apikey K"),
        format!("auth:{}", hashed("ApiKey K"))
    );
    assert_eq!([key_of("GET /orgs/7/a/b", ""), key_of("GET /o/7", "")], ["org:7"; 2]);
    assert_eq!(key_of("GET /query?key=k&Org=a+%7B", ""), format!("query:a%20%7B:{}", hashed("k")));
    assert_eq!(
        key_of("GET /query?Org=a&Org=b", ""),
        "query:a:address:127.0.0.1 query:b:address:127.0.0.1"
    );
    assert_eq!(key_of("GET /cookie", "Cookie: a=1; sid=s"), format!("cookie:{}", hashed("s")));
    assert_eq!(key_of("GET /cookie", "Cookie: a=1"), "cookie:address:127.0.0.1");

    let many: String = (0..40).map(|value| format!("Org={value}&")).collect();
    let fault = gateway.auth(&format!("GET /query?{many}"), "");
    assert!(fault.status == 400 && fault.body.contains("too many ways"), "{fault:?}");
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

#[test]
fn one_item_of_a_list_is_enough_and_an_exception_needs_every_reading() {
    let rules = "routes:
- name: closed
  match: [{methods: [GET, DELETE]}, {headers: {x-plan: [pro, 'team-*'], x-region: eu}}]
  except: [{path: [/health, /static/*]}, {headers: {x-pass: s3cret}}, {addresses: 192.0.2.0/24}]
  limit: total 0";
    let gateway = Gateway::start(rules, "--trusted-proxies 10.0.0.1");
    for (visit, headers, status) in [
        ("HEAD /", "", 429),
        ("POST /", "", 200),
        ("POST /", "X-HTTP-Method-Override: delete", 429),
        ("POST /", "X-Plan: Team-5\nX-Region: eu", 429),
        ("POST /", "X-Plan: pro", 200),
        ("POST /", "X-Plan: free\nX-Region: eu", 200),
        ("GET /health?x", "", 200),
        ("GET /static/a%20b.css", "", 200),
        ("GET /HEALTH", "", 429),
        ("GET /api/..%2Fhealth", "", 429),
        ("GET /static/..;/admin", "", 429),
        ("GET /static/%2e%2e/admin", "", 429),
        ("GET /", "X-Pass: s3cret", 200),
        ("GET /", "X-Pass: S3CRET", 429),
        ("GET /", "X_Pass: s3cret", 429),
        ("POST /", "X_Plan: pro\nX-Region: eu", 429),
        ("GET /", "X-Pass: s3cret\nX-Pass: other", 429),
        ("GET / 192.0.2.1, 10.0.0.1", "", 200),
        ("GET / 203.0.113.9, 192.0.2.1, 10.0.0.1", "", 429),
    ] {
        assert_eq!(gateway.auth(visit, headers).status, status, "{visit} {headers}");
    }
}

#[test]
fn a_route_on_trial_has_no_say_in_the_headers() {
    let gateway =
        Gateway::start("routes: [{name: a, limit: 100/h}, {name: b, limit: 2/h shadow}]", "");
    let [_, second] = [(); 2].map(|()| gateway.auth("GET /", ""));
    let figures = ["x-ratelimit-remaining", "x-ratelimit-limit"].map(|name| second.header(name));
    assert_eq!(figures, [Some("98"), Some("100")]);
}

#[test]
fn a_refusal_is_json_for_a_caller_that_asks_for_it() {
    let gateway = Gateway::start("routes: [{name: a, limit: total 0}]", "");
    for (accepted, wanted) in [
        ("application/json", "application/problem+json"),
        ("text/plain, Application/Problem+JSON; q=0.5", "application/problem+json"),
        ("text/html, */*", "text/plain; charset=utf-8"),
        ("application/json;q=0", "text/plain; charset=utf-8"),
    ] {
        let refusal = gateway.auth("GET /", &format!("Accept: {accepted}"));
        assert_eq!((refusal.status, refusal.headers("content-type")), (429, vec![wanted]));
    }
    assert_eq!(
        gateway.auth("GET /", "Accept: application/json").json()["title"],
        "Too Many Requests"
    );
}
