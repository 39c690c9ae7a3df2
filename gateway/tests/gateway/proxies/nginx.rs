//! The edits that people make to the nginx config.

use super::each::limits_logins;
use super::site::{CALLER, Proxy, Setup, Site, example, nginx};
use super::with_manuals;
use crate::harness::Connection;
use std::collections::HashSet;

const TO_APPLICATION: &str = "proxy_pass http://127.0.0.1:3000;";

fn start(config: String) -> Site {
    Setup { config, ..Setup::of(Proxy::Nginx) }.start()
}

fn visits(site: &Site) -> u64 {
    site.gateway.metric(r#"decisions_total{rule="visitors",reason="ok"}"#)
}

#[test]
fn it_can_let_requests_through_while_the_gateway_is_down() {
    let config = with_manuals("error_page 502 504 = @allow;", "internal;", &example("nginx.conf"));
    let site = start(with_manuals("location @allow { return 204; }", "auth_request off;", &config));
    limits_logins(&site, Proxy::Nginx);
    assert_eq!(site.status_without_gateway(), 200);
}

#[test]
fn a_large_upload_that_is_allowed_passes() {
    let allowed = format!("client_max_body_size 3m; {TO_APPLICATION}");
    let site = start(example("nginx.conf").replace(TO_APPLICATION, &allowed));
    let response = site.connect().send("POST /upload", "", &"x".repeat(2_000_000));
    assert_eq!((response.status, &response.body[..]), (200, "2000000"));
}

#[test]
fn an_internal_redirect_is_charged_once_and_keeps_its_headers() {
    let edited = format!(
        "try_files $uri /fallback$uri; }}
         location /private {{ auth_request /_weir; error_page 403 = @refused; deny all; }}
         location /fallback {{ auth_request /_weir; error_page 403 = @refused;
             rewrite ^/fallback(.*) $1 break; {TO_APPLICATION}"
    );
    let site = start(example("nginx.conf").replace(TO_APPLICATION, &edited));
    let response = site.send("GET /api/items", "");
    assert_eq!((response.status, site.ran("api"), visits(&site)), (200, 1, 1));
    assert_eq!(response.header("ratelimit").unwrap().matches(";a=9;").count(), 1, "{response:?}");
    assert_eq!(site.send("GET /private", "").status, 403);
}

#[test]
fn a_flood_of_refusals_needs_no_new_connections() {
    let site = start(example("nginx.conf"));
    site.server.client().ok(&format!("CL.SUSPEND visitors:{CALLER} 1h"));
    let port = site.gateway.http.rsplit(':').next().unwrap().parse::<u16>().unwrap();
    // The table has the connections that were closed lately, too.
    let sockets = || -> HashSet<String> {
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let ends = table.lines().map(|line| line.split_whitespace().skip(1).take(2).collect());
        ends.filter(|ends: &String| ends.contains(&format!(":{port:04X}"))).collect()
    };
    let (before, mut connection) = (sockets(), site.connect());
    for _ in 0..50 {
        assert_eq!(connection.send("GET /", "", "").status, 429);
    }
    // Other tests change the table while it is read, so a few rows may seem new.
    let new = sockets().difference(&before).count();
    assert!(new < 10, "{new} new sockets");
}

#[test]
fn a_login_check_beside_the_limit_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    for (place, addition) in [
        ("server {", "auth_request /_login;"),
        ("location / {", "auth_request /_login;"),
        ("location / {", "satisfy any;"),
    ] {
        let config = example("nginx.conf").replace(place, &format!("{place} {addition}"));
        let done = nginx(folder.path(), "proxy", &config).arg("-t").output().unwrap();
        assert!(
            String::from_utf8_lossy(&done.stderr).contains("is duplicate"),
            "{place} {addition}"
        );
    }
}

#[test]
fn a_login_check_in_a_second_server_holds_and_is_limited() {
    let login = example("nginx-login.conf").replace("192.0.2.0/24", "127.0.0.4");
    let site = start(example("nginx.conf") + &login);
    let status = |headers| site.send("GET /api/items", headers).status;
    assert_eq!(
        ["", "X-Forwarded-For: 127.0.0.4", "Cookie: session=good"].map(status),
        [401, 401, 200]
    );
    let listed = Connection::from("127.0.0.4", &site.address).send("GET /api/items", "", "");
    assert_eq!((listed.status, site.ran("api"), visits(&site)), (200, 2, 4));
    site.server.client().ok(&format!("CL.SUSPEND visitors:{CALLER} 1h"));
    assert_eq!((status("Cookie: session=good"), site.ran("api")), (429, 2));
}
