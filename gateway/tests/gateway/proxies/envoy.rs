//! Envoy's headers.

use super::site::{Proxy, Setup};

#[test]
fn a_response_has_one_of_each_figure_and_the_applications_own_comes_first() {
    let site = Setup { limits_itself: true, ..Setup::of(Proxy::Envoy) }.start();
    for (line, limit) in [("GET /health", "600"), ("GET /", "7")] {
        let response = site.send(line, "");
        assert_eq!(response.headers("x-ratelimit-limit"), [limit]);
        assert_eq!(response.headers("x-ratelimit-remaining").len(), 1, "{response:?}");
    }
    assert_eq!(site.send("GET /", "").headers("x-ratelimit-remaining"), ["5"]);
    site.server.client().ok("CL.SHARE weir:policies SET visitors 'fixed 1/1h'");
    let refusal = site.send("GET /", "");
    assert_eq!((refusal.status, refusal.headers("x-ratelimit-remaining")), (429, vec!["0"]));
    assert_eq!(refusal.headers("x-ratelimit-reset").len(), 1);
}

#[test]
fn it_limits_a_header_that_is_not_utf_8_and_shows_its_own_headers() {
    let by_address = "- actions:\n                                  - remote_address: {}";
    let by_header =
        "- actions: [request_headers: {header_name: x-user, descriptor_key: remote_address}]";
    let setup = Setup::of(Proxy::Envoy);
    let config = setup.config.replace(by_address, by_header).replace(
        "timeout: 5s",
        "timeout: 5s\n                      enable_x_ratelimit_headers: DRAFT_VERSION_03",
    );
    let site = Setup { config, flags: "", ..setup }.start();
    assert!(site.send("GET /", "").headers("x-ratelimit-limit").is_empty());
    let send = || site.connect().try_send("GET /", b"X-User: \xff", "").unwrap();
    let limit = send().header("x-ratelimit-limit").unwrap().to_owned();
    assert!(limit.starts_with("600, 600;w=60"), "{limit}");
    site.server.client().ok("CL.SUSPEND edge:remote_address:%FF 1h");
    assert_eq!(send().status, 429);
}
