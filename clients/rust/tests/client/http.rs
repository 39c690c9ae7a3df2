//! The layer on an axum application, over real HTTP.

use crate::servers::{Server, calls};
use crate::site::{Site, application, keys};
use crate::support::{lone, patient};
use tokio::net::TcpListener;
use weir_client::{OnError, RateLimitLayer};

#[tokio::test]
async fn a_refused_request_gets_429_and_every_header() {
    let (server, _) = Server::with_stopped_clock();
    let layer = RateLimitLayer::new(patient(server.url()).build().unwrap(), "2/1m");
    let site =
        Site::serve(application(layer.exempt(|request| request.uri.path() == "/health"))).await;
    let first = site.get("/", "").await;
    assert_eq!(
        (first.status, &first.body[..], &first.headers["x-ratelimit-remaining"][..]),
        (200, "Some(1)", "1")
    );
    assert!(!first.headers.contains_key("retry-after"));
    assert_eq!(site.get("/", "").await.status, 200);

    let refusal = site.get("/", "").await;
    assert_eq!((refusal.status, &refusal.body[..]), (429, ""));
    let names = ["retry-after", "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];
    assert_eq!(names.map(|name| &refusal.headers[name][..]), ["30", "2", "0", "60"]);
    assert!(refusal.headers["ratelimit-policy"].ends_with("\";q=2;w=60"), "{refusal:?}");
    assert!(refusal.headers["ratelimit"].ends_with("\";a=0;w=30"), "{refusal:?}");

    let health = site.get("/health", "").await;
    assert_eq!(
        (health.status, health.headers.get("ratelimit"), calls(&server, "cl.take")),
        (200, None, 3)
    );
}

#[tokio::test]
async fn key_limit_and_cost_follow_the_request_and_users_text_stays_text() {
    let (server, weir) = lone();
    let layer = RateLimitLayer::new(weir, "total 10")
        .prefix("api")
        .key(|request| Some(request.headers.get("user")?.as_bytes().to_vec()))
        .limit(|request| request.headers.contains_key("paying").then_some("total 100"))
        .cost(|request| if request.uri.path() == "/export" { 7 } else { 1 });
    let site = Site::serve(application(layer)).await;
    assert_eq!(site.get("/export", "User: ann\r\n").await.body, "Some(3)");
    assert_eq!(site.get("/export", "User: ann\r\n").await.status, 429);
    assert_eq!(site.get("/export", "User: {bob}\r\nPaying: yes\r\n").await.body, "Some(93)");
    assert_eq!(site.get("/", "User: address:127.0.0.1\r\n").await.body, "Some(9)");
    assert_eq!(site.get("/", "").await.body, "Some(9)");
    assert_eq!(
        keys(&server),
        ["api:%7Bbob%7D", "api:address%3A127.0.0.1", "api:address:127.0.0.1", "api:ann"]
    );
}

#[tokio::test]
async fn a_forwarded_address_counts_only_from_a_trusted_proxy() {
    let (server, weir) = lone();
    let layer = RateLimitLayer::new(weir, "total 9");
    let ours = &["127.0.0.1", "10.0.0.0/8"][..];
    let cases = [
        (&[][..], "192.0.2.1", "127.0.0.1"),
        (&["10.0.0.0/8"], "192.0.2.1", "127.0.0.1"),
        (ours, "198.51.100.9, 192.0.2.1:4711, 10.1.2.3", "192.0.2.1"),
        (ours, "198.51.100.9\r\nX-Forwarded-For: ::ffff:192.0.2.1", "192.0.2.1"),
        (ours, "192.0.2.1, nonsense", "127.0.0.1"),
        (ours, "2001:db8::1:2", "2001%3Adb8%3A%3A/64"),
        (ours, "64:ff9b::192.0.2.1", "192.0.2.1"),
        (ours, "64:ff9b::192.0.2.2", "192.0.2.2"),
        (ours, "64:ff9b:1::192.0.2.1", "64%3Aff9b%3A1%3A%3Ac000%3A201/128"),
        (ours, "2001:0:4136:e378:8000:63bf:3fff:fdd2", "192.0.2.45"),
    ];
    for (proxies, forwarded, address) in cases {
        let site = Site::serve(application(layer.clone().trusted_proxies(proxies).unwrap())).await;
        assert_eq!(site.get("/", &format!("X-Forwarded-For: {forwarded}\r\n")).await.status, 200);
        assert_eq!(keys(&server), [format!("http:address:{address}")], "{forwarded}");
        server.client().ok("FLUSHALL");
    }
    let error = layer.trusted_proxies(["10.0.0/8"]).err().unwrap();
    assert_eq!(error.to_string(), "the proxy \"10.0.0/8\" is no address or network");
}

#[tokio::test]
async fn of_two_layers_the_inner_one_gives_the_figures_and_both_are_listed() {
    let (_server, weir) = lone();
    let inner = RateLimitLayer::new(weir.clone(), "total 3").prefix("route");
    let site = Site::serve(application(inner).layer(RateLimitLayer::new(weir, "total 50"))).await;
    let headers = site.get("/", "").await.headers;
    assert_eq!(headers["x-ratelimit-limit"], "3");
    assert_eq!(headers["ratelimit"], r#""total 3";a=2, "total 50";a=49"#);
}

#[tokio::test]
async fn a_mistake_is_500_and_an_outage_follows_on_error() {
    let (mut server, _) = lone();
    let url = server.url();
    let layer = |on_error, limit| {
        RateLimitLayer::new(patient(&url).on_error(on_error).build().unwrap(), limit)
    };
    let status = async |layer| Site::serve(application(layer)).await.get("/", "").await.status;
    assert_eq!(status(layer(OnError::Allow, "nonsense")).await, 500);

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let without_peers = Site(listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, application(layer(OnError::Allow, "9/s"))).into_future());
    assert_eq!(without_peers.get("/", "").await.status, 500);

    server.kill();
    for (on_error, expected) in
        [(OnError::Raise, 503), (OnError::Allow, 200), (OnError::Refuse, 429)]
    {
        assert_eq!(status(layer(on_error, "9/s")).await, expected);
    }
}
