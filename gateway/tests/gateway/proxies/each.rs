//! What every proxy's config must do, alone and behind a balancer.

use super::site::{CALLER, Proxy, Setup, Site};
use super::with_manuals;
use crate::harness::Connection;
use crate::spellings::respell;

const POSING: &str = "X-Forwarded-For: 203.0.113.9\nX-Forwarded-Uri: /x\nX-Forwarded-Method: GET\n\
                      X-Forwarded-Host: other.test";

fn with_example_rules(proxy: Proxy, has_balancer: bool) -> Site {
    let site = Setup { has_balancer, ..Setup::of(proxy) }.start();
    limits_logins(&site, proxy);
    if proxy != Proxy::Envoy {
        limits_the_api(&site);
    }
    site
}

/// The application sees five guesses, however they are dressed up.
pub fn limits_logins(site: &Site, proxy: Proxy) {
    for _ in 0..6 {
        assert_eq!(site.send("GET /login", "").status, 200);
    }
    for (line, headers) in [
        ("POST /login", ""),
        ("POST /login?next=/", ""),
        ("POST /%6cogin", ""),
        ("POST /login", "X-Forwarded-Uri: /x"),
        ("POST /login", POSING),
    ] {
        assert_eq!(site.send(line, headers).status, 401, "{line}");
    }
    let refusal = site.send("POST /login?refuse=403", POSING);
    assert_eq!(refusal.status, 429);
    let wait: u32 = refusal.header("retry-after").unwrap().parse().unwrap();
    assert!((700..=900).contains(&wait), "{refusal:?}");
    assert!(refusal.header("ratelimit").unwrap().contains(";a=0;"), "{refusal:?}");
    assert!(refusal.header("ratelimit-policy").unwrap().contains(";q=5;w=900"), "{refusal:?}");
    for path in ["/login/", "/LOGIN", "/login;x=1", "//x/../login", "http://app.test/login"] {
        assert_eq!(site.send(&format!("POST {path}"), POSING).status, 429, "{path}");
    }
    site.send("POST /login", "Connection: X-Forwarded-For, X-Forwarded-Uri, X-Forwarded-Method");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50 {
        site.send(&format!("POST {}", respell("/login", &mut random)), POSING);
    }
    assert_eq!(site.ran("login"), 5);

    let another_caller = Connection::from("127.0.0.4", &site.address).send("POST /login", "", "");
    assert_eq!(another_caller.status, 401);
    let key = match proxy {
        Proxy::Envoy => format!("edge:path:/login:remote_address:{CALLER}"),
        _ => format!("login:{CALLER}"),
    };
    site.server.client().expect(&format!("CL.RESET {key}"), "1");
    assert_eq!(site.send("POST /login", "").status, 401);
    site.server.client().ok(&format!("CL.SUSPEND {key} FOREVER"));
    assert_eq!(site.send("POST /login", "").status, 429);
    assert_eq!(site.ran("login"), 7);
}

/// The caller's own headers reach the gateway, and so does a shared policy.
fn limits_the_api(site: &Site) {
    site.server.client().ok("CL.SHARE weir:policies SET api 1/1h");
    let send =
        |line: &str, key: &str| site.send(line, &format!("X-Api-Key: {key}\n{POSING}")).status;
    assert_eq!(["a", "b", "a"].map(|key| send("GET /api/items", key)), [200, 200, 429]);
    for line in ["HEAD /api/items", "GET /api/a/..%2F..%2Fb", "GET /api/a/../../b", "GET /%61pi/"] {
        send(line, "a");
    }
    assert_eq!(site.ran("api"), 2);

    site.server.client().ok(&format!("CL.OVERRIDE visitors:{CALLER} SET 'total 3'"));
    site.server.client().ok(&format!("CL.RESET visitors:{CALLER}"));
    for invented in 0..10 {
        send("GET /api/items", &invented.to_string());
    }
    assert_eq!(site.ran("api"), 5);
}

#[test]
fn envoy_alone() {
    assert_eq!(with_example_rules(Proxy::Envoy, false).status_without_gateway(), 200);
}

#[test]
fn nginx_alone() {
    assert_eq!(with_example_rules(Proxy::Nginx, false).status_without_gateway(), 500);
}

#[test]
fn traefik_alone() {
    assert_eq!(with_example_rules(Proxy::Traefik, false).status_without_gateway(), 500);
}

#[test]
fn caddy_alone() {
    assert_eq!(with_example_rules(Proxy::Caddy, false).status_without_gateway(), 502);
}

#[test]
fn behind_a_balancer() {
    for proxy in [Proxy::Envoy, Proxy::Nginx, Proxy::Traefik, Proxy::Caddy] {
        println!("{proxy:?}");
        with_example_rules(proxy, true);
    }
}

/// `setup` with these rules, which last as long as the folder does.
fn with_rules(setup: Setup, rules: &str) -> (Site, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rules.yaml"), rules).unwrap();
    (Setup { rules: folder.path().display().to_string(), ..setup }.start(), folder)
}

#[test]
fn behind_a_balancer_a_caller_can_not_name_another_host() {
    let rules = "routes: [{name: shop, match: {hosts: app.test, path: /api/*}, limit: total 1}]";
    for proxy in [Proxy::Nginx, Proxy::Traefik, Proxy::Caddy] {
        let (site, _rules) = with_rules(Setup { has_balancer: true, ..Setup::of(proxy) }, rules);
        let json = format!("{POSING}\nAccept: application/json");
        let [_, refusal] = [(); 2].map(|()| site.send("GET /api/items", &json));
        assert_eq!((refusal.status, site.ran("api")), (429, 1), "{proxy:?}");
        if proxy != Proxy::Nginx {
            assert_eq!(refusal.header("content-type"), Some("application/problem+json"));
            assert_eq!(refusal.json()["status"], 429);
        }
    }
}

#[test]
fn a_balancer_that_is_excepted_but_not_trusted_exempts_nobody_else() {
    let rules = "routes:
- {name: api, match: {path: /api/*}, except: {addresses: [127.0.0.2, 127.0.0.4]}, limit: total 0}";
    for proxy in [Proxy::Nginx, Proxy::Traefik, Proxy::Caddy] {
        let setup = Setup { has_balancer: true, names_balancer: false, ..Setup::of(proxy) };
        let (site, _rules) = with_rules(setup, rules);
        site.send("GET /api/items", "");
        site.send("GET /api/items", "X-Forwarded-For: 127.0.0.4");
        assert_eq!(site.ran("api"), 0, "{proxy:?}");
        Connection::from("127.0.0.4", &site.address).send("GET /api/items", "", "");
        assert_eq!(site.ran("api"), 1, "{proxy:?}");
    }
}

#[test]
fn caddy_asks_about_the_original_uri_under_try_files() {
    let setup = Setup::of(Proxy::Caddy);
    let config = setup
        .config
        .replace("\tbind", "\troot * {env.HOME}\n\ttry_files {path} /index.html\n\tbind");
    let rules = "routes: [{name: docs, match: {path: /docs/*}, limit: total 1}]";
    let (site, _rules) = with_rules(Setup { config, ..setup }, rules);
    std::fs::write(site.gateway.path("index.html"), "").unwrap();
    let before = site.ran("page");
    assert_eq!([(); 2].map(|()| site.send("GET /docs/a", "").status), [200, 429]);
    assert_eq!(site.ran("page"), before + 1);
}

#[test]
fn the_proxy_and_not_the_caller_names_the_plan() {
    for proxy in [Proxy::Nginx, Proxy::Traefik, Proxy::Caddy] {
        let setup = Setup::of(proxy);
        let config = with_plans(proxy, &setup.config);
        let site = Setup { config, rules: "plans".into(), has_balancer: true, ..setup }.start();
        site.server.client().ok("CL.SHARE weir:policies SET free 2/h");
        site.server.client().ok("CL.SHARE weir:policies SET pro 4/h");
        for (headers, runs) in [("X-Plan: pro", 2), ("X-Api-Key: k-1f3a9c", 2 + 4)] {
            for invented in 0..6 {
                let key = format!("\nX-Api-Key: {invented}");
                let key = if headers.contains("X-Api-Key") { "" } else { &key };
                site.send("GET /api/items", &format!("{headers}{key}"));
            }
            assert_eq!(site.ran("api"), runs, "{proxy:?}");
        }
    }
}

fn with_plans(proxy: Proxy, config: &str) -> String {
    match proxy {
        Proxy::Nginx => {
            let map = "map $http_x_api_key $plan {\nk-1f3a9c pro;\ndefault free;\n}";
            let config = with_manuals(map, "keepalive 256;\n}", config);
            with_manuals("proxy_set_header X-Plan $plan;", "location = /_weir {", &config)
        }
        Proxy::Caddy => {
            let map = "map {header.X-Api-Key} {plan} {\nk-1f3a9c pro\ndefault free\n}";
            let config = with_manuals(map, "bind 127.0.0.1", config);
            with_manuals("header_up X-Plan {plan}", "uri /auth?", &config)
        }
        _ => {
            let middleware = "    plan:
      forwardAuth:
        address: http://127.0.0.1:3000/plan
        authResponseHeaders: [X-Plan]";
            with_manuals(middleware, "  middlewares:", config).replace("[weir]", "[plan, weir]")
        }
    }
}
