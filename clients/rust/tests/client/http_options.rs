//! The layer's options, and limits that depend on how a request ends.

use crate::servers::Server;
use crate::site::{Site, application, keys};
use crate::support::{await_used, lone, patient, until, used};
use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use futures_util::stream;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use weir_client::{Addresses, Caller, HeaderStyle, OnError, RateLimitLayer, address_key};

const KEY: &str = "http:address:127.0.0.1";

/// `/stream` never ends its body, and `/hang` never answers.
async fn slow_site(layer: RateLimitLayer) -> Site {
    let endless = async || Body::from_stream(stream::pending::<std::io::Result<String>>());
    let routes = Router::new()
        .route("/", get(async || "done"))
        .route("/wrong", get(async || StatusCode::UNAUTHORIZED))
        .route("/stream", get(endless))
        .route("/hang", get(std::future::pending::<()>));
    Site::serve(routes.layer(layer)).await
}

/// A connection whose response has begun.
async fn start_stream(site: &Site) -> TcpStream {
    let (mut socket, mut start) = (site.connect().await, [0; 12]);
    Site::send(&mut socket, "GET /stream", "").await;
    socket.read_exact(&mut start).await.unwrap();
    assert_eq!(&start, b"HTTP/1.1 200");
    socket
}

#[tokio::test]
async fn a_concurrent_limit_has_a_slot_until_the_body_ends_also_from_a_policy() {
    for limit in ["Concurrent 2", "@api 9/h"] {
        let (server, weir) = lone();
        server.client().ok("CL.POLICY SET api 'concurrent 2'");
        let site = slow_site(RateLimitLayer::new(weir, limit)).await;
        let answer = site.get("/", "").await;
        assert_eq!((answer.status, &answer.headers["content-length"][..]), (200, "4"));
        await_used(&server, KEY, 0).await;
        let streams = [start_stream(&site).await, start_stream(&site).await];
        assert_eq!(site.get("/", "").await.status, 429);
        drop(streams);
        await_used(&server, KEY, 0).await;

        if limit.starts_with('@') {
            server.client().ok("CL.POLICY DEL api");
            for left in ["8", "7"] {
                assert_eq!(site.get("/", "").await.headers["x-ratelimit-remaining"], left);
            }
        }
    }
}

#[tokio::test]
async fn in_an_outage_a_concurrent_limit_follows_on_error() {
    let (mut server, _) = lone();
    let url = server.url();
    let serve = async |on_error| {
        let weir = patient(&url).on_error(on_error).build().unwrap();
        slow_site(RateLimitLayer::new(weir, "concurrent 5")).await
    };
    let sites = [serve(OnError::Allow).await, serve(OnError::Local { share: 0.25 }).await];
    assert_eq!(sites[1].get("/", "").await.status, 200);
    await_used(&server, KEY, 0).await;
    server.kill();
    for site in sites.iter().cycle().take(6) {
        assert_eq!(site.get("/", "").await.status, 200);
    }
    let _stream = start_stream(&sites[1]).await;
    assert_eq!(sites[1].get("/", "").await.status, 429);
}

#[tokio::test]
async fn only_failures_count_and_so_does_a_request_that_is_abandoned() {
    let (server, weir) = lone();
    let layer = RateLimitLayer::new(weir, "sliding 3/h lockout=1h");
    let site = slow_site(layer.only_failures(|status| status.is_client_error())).await;
    assert_eq!(site.get("/wrong", "").await.status, 401);
    let mut abandoned = site.connect().await;
    Site::send(&mut abandoned, "GET /hang", "").await;
    await_used(&server, KEY, 2).await;
    drop(abandoned);
    let have_ended = async || {
        let holds = || server.client().ok(&format!("CL.INFO {KEY}")).field("holds").int();
        until("the holds end", async || (holds() == 0).then_some(())).await;
    };
    // Each of these spends the last unit for a moment, and must leave no lock behind.
    for _ in 0..4 {
        assert_eq!(site.get("/", "").await.status, 200);
        have_ended().await;
    }
    assert_eq!(used(&server, KEY), 2);
    assert_eq!(site.get("/wrong", "").await.status, 401);
    assert_eq!(site.get("/", "").await.status, 429);
}

#[tokio::test]
async fn the_application_writes_the_refusal_and_preflights_are_not_counted() {
    let (_server, weir) = lone();
    let layer = RateLimitLayer::new(weir, "9/m and fixed 1/d").exempt_preflights();
    let layer = layer.on_refusal(|request, decision| {
        let body = format!("{} is over {}", request.uri, decision.refused_by().unwrap().text);
        (StatusCode::TOO_MANY_REQUESTS, [("access-control-allow-origin", "*")], body)
            .into_response()
    });
    let site = Site::serve(Router::new().fallback(async || "done").layer(layer)).await;
    let options = async |headers| Site::exchange(site.connect().await, "OPTIONS /a", headers).await;
    for _ in 0..3 {
        assert_eq!(
            options("Origin: x\r\nAccess-Control-Request-Method: PUT\r\n").await.status,
            200
        );
    }
    assert_eq!(options("").await.status, 200);
    let refusal = options("").await;
    assert_eq!((refusal.status, &refusal.body[..]), (429, "/a is over fixed 1/1d"));
    assert_eq!(refusal.headers["access-control-allow-origin"], "*");
    assert!(refusal.headers.contains_key("retry-after"));
}

#[test]
fn hops_a_trusted_header_and_the_ipv6_prefix_pick_the_caller() {
    let plain = Addresses::default;
    let cloudflare = || plain().trusted_header(" CF-Connecting-IP").unwrap();
    let forwarded = "198.51.100.9, [2001:db8:1:2::3%eth0]:80, 192.0.2.1:4711";
    let cases = [
        (plain(), "10.0.0.1"),
        (plain().trusted_hops(1), "192.0.2.1"),
        (plain().trusted_hops(2), "2001:db8:1:2::/64"),
        (plain().trusted_hops(2).ipv6_prefix(48).unwrap(), "2001:db8:1::/48"),
        (plain().trusted_hops(9), "198.51.100.9"),
        (plain().trusted_hops(1).trusted_proxies(["192.0.2.0/24"]).unwrap(), "2001:db8:1:2::/64"),
        (cloudflare(), "203.0.113.9"),
        (cloudflare().trusted_proxies(["10.0.0.0/8"]).unwrap(), "203.0.113.9"),
        (cloudflare().trusted_proxies(["172.16.0.0/12"]).unwrap(), "10.0.0.1"),
        (plain().trusted_header("x-real-ip").unwrap(), "10.0.0.1"),
    ];
    for (addresses, network) in cases {
        let caller = addresses.caller("10.0.0.1".parse().ok(), |name| match name {
            "x-forwarded-for" => [forwarded],
            "cf-connecting-ip" => ["203.0.113.9"],
            _ => ["nonsense"],
        });
        assert_eq!(caller.unwrap().network, network, "{addresses:?}");
    }
    assert_eq!(plain().caller(None, |_| [forwarded]), None);
    assert!(plain().ipv6_prefix(129).is_err() && plain().trusted_header("a b").is_err());
}

#[tokio::test]
async fn keys_have_the_grouped_address_or_a_hash_and_an_address_can_be_banned() {
    let (server, weir) = lone();
    let layer = RateLimitLayer::new(weir.clone(), "total 9").trusted_header("Real-IP").unwrap();
    let by_path = layer.clone().key(|request| {
        Some(format!("{} {}", request.uri.path(), request.extensions.get::<Caller>()?.network))
    });
    let site = Site::serve(application(by_path)).await;
    for host in 0..50 {
        let status = site.get("/a", &format!("Real-IP: 2001:db8::{host}\r\n")).await.status;
        assert_eq!(status == 200, host < 9);
    }

    let by_secret = layer.key(|request| request.headers.get("api-key").cloned()).hash_key();
    let site = Site::serve(application(by_secret)).await;
    assert_eq!(site.get("/", "Api-Key: abc\r\n").await.status, 200);
    assert_eq!(keys(&server)[1..], ["http:ba7816bf8f01cfea414140de5dae2223"]);
    for (banned, caller) in [("203.0.113.9", "::ffff:203.0.113.9"), ("2001:db8::1", "2001:db8::2")]
    {
        weir.suspend_forever(address_key(banned.parse().unwrap())).await.unwrap();
        assert_eq!(site.get("/", &format!("Real-IP: {caller}\r\n")).await.status, 429);
    }
}

#[tokio::test]
async fn the_policy_header_gives_the_rate_and_the_older_style_has_plain_names() {
    let (server, _) = Server::with_stopped_clock();
    let weir = patient(server.url()).build().unwrap();
    let (new, old) = (HeaderStyle::Draft12, HeaderStyle::Draft8);
    let cases = [
        (
            new,
            "100/s burst=10",
            r#""gcra 100/1s burst=10";q=100;w=1"#,
            r#""gcra 100/1s burst=10";a=9;w=1"#,
        ),
        (new, "fixed 3/100ms", r#""fixed 3/100ms";q=30;w=1"#, r#""fixed 3/100ms";a=2;w=1"#),
        (old, "3/s burst=1", r#""default";q=3;w=1"#, r#""default";r=0;t=1"#),
        (old, "total 5", r#""default";q=5"#, r#""default";r=4;t=0"#),
        (
            old,
            "@api.v-1 fixed 100/d and 10/m",
            r#""api_v_1";q=10;w=60, "api_v_1_2";q=100;w=86400"#,
            r#""api_v_1";r=9;t=6, "api_v_1_2";r=99;t=86400"#,
        ),
    ];
    for (style, limit, policy, state) in cases {
        let layer = RateLimitLayer::new(weir.clone(), limit).prefix(limit).header_style(style);
        let headers = Site::serve(application(layer)).await.get("/", "").await.headers;
        assert_eq!([&headers["ratelimit-policy"], &headers["ratelimit"]], [policy, state]);
    }
}
