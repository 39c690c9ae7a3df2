//! With the defaults, no flood and no outage switches the login limit off.

use crate::harness::{Gateway, without_module};
use weir_harness::{Cluster, Launch, eventually, in_parallel};

const RULES: &str = "
routes:
  - {name: login, match: {path: /login}, by: address, limit: 5/h lockout=1h}
  - {name: api, match: {path: /api}, by: 'secret:x-api-key', limit: 1000/d}
  - {name: caller, match: {path: /page}, by: address, limit: 1000000/h}
  - {name: site, match: {path: /page}, limit: 1000000/h}
";

fn guesses_that_pass(gateway: &Gateway, address: &str) -> usize {
    let (mut connection, headers) = (gateway.connect(), format!("X-Forwarded-For: {address}"));
    (0..50).filter(|_| connection.auth("POST /login", &headers).status == 200).count()
}

#[test]
fn a_locked_caller_stays_out_while_the_server_is_down() {
    let mut server = Launch::weir().start();
    let gateway = Gateway::on(&server, RULES, "");
    assert_eq!(guesses_that_pass(&gateway, "203.0.113.1"), 5);
    server.kill();
    assert_eq!(guesses_that_pass(&gateway, "203.0.113.1"), 0);
    assert_eq!(guesses_that_pass(&gateway, "203.0.113.2"), 5);
}

#[test]
fn a_full_server_lets_five_guesses_pass_and_the_log_says_why() {
    for has_module in [true, false] {
        let server = if has_module { Launch::weir() } else { Launch::managed() }.start();
        let url = server.url();
        let store = if has_module { format!("--url {url}") } else { without_module(&url) };
        let gateway = Gateway::start(RULES, &format!("{store} --on-error allow"));
        assert_eq!(gateway.auth("POST /login", "X-Forwarded-For: 203.0.113.1").status, 200);
        server.client().ok("CONFIG SET maxmemory 1");
        assert_eq!(guesses_that_pass(&gateway, "203.0.113.1"), 4);
        assert_eq!(guesses_that_pass(&gateway, "203.0.113.2"), 5);
        assert!(gateway.log().contains("the server is full"), "{}", gateway.log());
    }
}

#[test]
fn invented_api_keys_leave_the_login_counts_in_memory() {
    let gateway = Gateway::start(RULES, "--max-keys 50");
    let (mut connection, mut passed) = (gateway.connect(), 0);
    for round in 0..10 {
        for key in 0..100 {
            let headers = format!("X-Api-Key: {round}-{key}");
            assert_eq!(connection.auth("GET /api", &headers).status, 200);
        }
        passed += guesses_that_pass(&gateway, "203.0.113.1");
    }
    assert_eq!((passed, gateway.metric("dropped_keys_total")), (5, 951));
}

#[test]
fn a_route_for_each_caller_beside_one_for_the_site_gives_no_error_without_the_module() {
    let server = Launch::managed().start();
    let gateway =
        Gateway::start(RULES, &format!("{} --on-error raise", without_module(&server.url())));
    let statuses = in_parallel(64, |caller| {
        let (mut connection, headers) =
            (gateway.connect(), format!("X-Forwarded-For: 10.0.0.{caller}"));
        Vec::from_iter((0..30).map(|_| connection.auth("GET /page", &headers).status))
    });
    assert_eq!(statuses.concat(), [200; 64 * 30]);
}

#[test]
fn an_outage_of_a_cluster_under_load_leaves_a_few_lines_and_nothing_to_wait_for() {
    let mut cluster = Cluster::start(3, 0);
    let gateway = Gateway::start(RULES, &format!("--url {}", cluster.url()));
    let visit = |caller| {
        let (mut connection, headers) =
            (gateway.connect(), format!("X-Forwarded-For: 10.0.0.{caller}"));
        assert!((0..100).all(|_| connection.auth("GET /page", &headers).status == 200));
    };
    in_parallel(8, visit);
    cluster.nodes.iter_mut().for_each(|node| node.kill());
    in_parallel(8, visit);
    let mut gateway = gateway;
    gateway.process.signal(libc::SIGTERM);
    eventually("it has ended", || gateway.process.has_ended());
    assert!(gateway.log().lines().count() < 20, "{}", gateway.log());
}

#[test]
fn the_password_file_is_read_again() {
    let (server, folder) = (Launch::managed().start(), tempfile::tempdir().unwrap());
    let file = folder.path().join("token");
    std::fs::write(&file, "secret\n").unwrap();
    let login = format!("--user app --password-file {}", file.display());
    let gateway = Gateway::start(
        RULES,
        &format!("--url {} --no-module {login} --on-error raise", server.url()),
    );
    assert_eq!(gateway.auth("GET /page", "").status, 200);
    std::fs::write(&file, "second\n").unwrap();
    server.client().script("ACL SETUSER app resetpass >second\nCLIENT KILL USER app");
    eventually("it has logged in again", || gateway.auth("GET /page", "").status == 200);
}
