//! The dashboard's pages, as text. `browser.rs` has how they look.

use crate::servers::{Cluster, Launch, Process, Server};
use crate::support::{KEYS, command, run, take_on_each_shard};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

pub struct Dashboard {
    _process: Process,
    pub address: String,
}

impl Dashboard {
    pub fn start(url: &str, options: &str, clock: Vec<(&str, String)>) -> Self {
        let mut command = command(url, &format!("dashboard --listen 127.0.0.1:0 {options}"));
        let mut process = Process::spawn(command.envs(clock).stdout(Stdio::piped()));
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { _process: process, address: line.split('/').nth(2).unwrap().into() }
    }

    fn ask(&self, request_line: &str, host: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "{request_line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
            .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    /// The page's words without its tags, with single spaces between them.
    fn read(&self, path: &str) -> String {
        let response = self.ask(&format!("GET {path}"), &self.address);
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        let pieces = response.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
        pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }
}

#[track_caller]
fn assert_has(page: &str, sentences: &[&str]) {
    sentences.iter().for_each(|words| assert!(page.contains(words), "no {words:?} in: {page}"));
}

#[test]
fn who_was_refused_when_and_by_which_rule_is_known_after_the_key_has_expired() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.SHARE weir:policies SET api '100/m and fixed 5/10s'");
    for (minute, calls) in [(1, 12), (2, 13), (30, 3)] {
        server.set_clock(minute * 60_000);
        client.pipeline((0..calls).map(|_| "CL.TAKE user:7 @api".into()));
    }
    client.script("CL.SUSPEND banned 1m\nCL.TAKE banned '@login 5/m'");
    server.set_clock(45 * 60_000);
    let dashboard = Dashboard::start(&server.url(), "", server.clock_variables());
    assert_has(
        &dashboard.read("/"),
        &[
            "user:7 15 08:01 to 08:02 UTC over fixed 5/10s api",
            "banned 1 08:30 UTC suspended login",
            "api 13 allowed, 15 refused",
            "15 limited, at 08:01 to 08:02 UTC",
            "api 100/m and fixed 5/10s",
            "lazyfree-lazy-expire is off",
        ],
    );
    let refusals = "15 08:01 to 08:02 UTC over fixed 5/10s";
    assert_has(&dashboard.read("/key?name=+user%3A7"), &["There is no key user:7 now.", refusals]);
    assert_has(
        &dashboard.read("/key?name=user:*"),
        &["user:7 Nothing is counted now. 15 refusals"],
    );
    let explained = run(&server.url(), "explain user:7").lines();
    assert_eq!(explained[4], "It was refused 15 times, at 08:01 to 08:02 UTC: over fixed 5/10s.");

    server.set_clock(63 * 60_000);
    let later = dashboard.read("/");
    assert!(later.contains("api 3 allowed, 0 refused") && !later.contains("user:7"), "{later}");
}

#[test]
fn a_key_shows_its_plan_its_history_its_credits_and_its_holds() {
    let (server, mut client) = Server::with_stopped_clock();
    let quota = "'calendar 10/day history=30'";
    client.script(&format!(
        "CL.POLICY SET team 'calendar 100/day rollover=50'
         CL.OVERRIDE c:quota SET @team
         CL.TAKE c:quota {quota} COST 70"
    ));
    server.set_clock(86_400_000);
    client.script(&format!(
        "CL.TAKE c:quota {quota} COST 5 ID job-1 HOLD 1h
         CL.CREDIT c:wallet wallet 40 EXPIRES 2d"
    ));
    let dashboard = Dashboard::start(&server.url(), "", server.clock_variables());
    let rolled_over = "Its limit includes 30 units rolled over from earlier windows.";
    assert_has(
        &dashboard.read("/key?name=c:quota"),
        &[
            "c:quota is allowed now.",
            "Its override, @team, lasts",
            rolled_over,
            "5 of 130 used",
            "began at 2027-01-15 00:00 UTC, and used 70",
            "job-1 5 in 1h",
        ],
    );
    assert_has(
        &dashboard.read("/key?name=c:wallet"),
        &["Credits that expire Units Expires 40 in 2d"],
    );
    let notes = "override @team; 30 rolled over; 70 in the last window";
    assert_has(&dashboard.read("/key?name=c:*"), &[notes, "c:wallet", "40 will expire"]);

    let explained = run(&server.url(), "explain c:quota").lines().join(" ");
    assert_has(&explained, &[rolled_over, "WINDOW FROM (UTC) USED 2027-01-15 00:00 70"]);
    assert_has(
        &run(&server.url(), "explain c:wallet").out,
        &["A credit of 40 units expires in 2d"],
    );
    assert_has(&run(&server.url(), "usage c:*").out, &[notes, "(40 will expire)"]);
    assert_eq!(run(&server.url(), "usage c:quota --json").json()[0]["history"][0]["used"], 70);
}

#[test]
fn a_node_that_is_down_is_named_and_the_rest_is_shown() {
    let mut cluster = Cluster::start(3, 0);
    (0..2).for_each(|_| take_on_each_shard(&cluster, "@api total 1"));
    let dashboard = Dashboard::start(&cluster.url(), "", Vec::new());
    assert_has(&dashboard.read("/"), &["3 primaries", "api 3 allowed, 3 refused"]);
    cluster.nodes[0].kill();
    let down = format!("Left out: primary 127.0.0.1:{} is down", cluster.nodes[0].port());
    assert_has(&dashboard.read("/"), &[&down, "api 2 allowed, 2 refused"]);
    assert_has(&dashboard.read(&format!("/key?name={}", KEYS[0])), &[&down, "be read"]);
    assert_has(&dashboard.read(&format!("/key?name={}", KEYS[1])), &[&down, "is refused now"]);
}

#[tokio::test]
async fn without_the_module_it_shows_the_keys_and_policies_and_a_scan_is_bounded() {
    let server = Launch::plain().start();
    let weir = weir_client::Weir::builder(server.url()).without_module().build().unwrap();
    weir.share("api", "total 7").await.unwrap();
    assert!(weir.take("user:0", "@api").await.unwrap().allowed);
    let dashboard = Dashboard::start(&server.url(), "--no-module", Vec::new());
    let page = dashboard.read("/");
    assert_has(&page, &["have the module", "user:0 total 7 1 of 7 used", "api total 7"]);
    assert!(!page.contains("cut short"), "{page}");
    for number in 0..100 {
        assert!(weir.take(&format!("user:{number}"), "@api").await.unwrap().allowed);
    }
    let page = dashboard.read("/key?name=user:*");
    assert_eq!((page.matches("of 7 used").count(), page.contains("cut short")), (48, true));
}

#[test]
fn it_only_reads_and_answers_only_to_its_own_names() {
    let (server, mut client) = Server::with_client();
    client.ok("CL.TAKE k 5/h");
    let dashboard = Dashboard::start(&server.url(), "--host weir.example", Vec::new());
    let changes = client.info("persistence", "rdb_changes_since_last_save");
    for (request, host, status) in [
        ("GET /", "localhost:8090", 200),
        ("GET /key?name=k", "[::1]:8090", 200),
        ("GET /key?name=*", "WEIR.example", 200),
        ("GET /key?name=%ff%00%", "localhost", 200),
        ("GET /key?name=%5B*%5C", "localhost", 200),
        ("GET /key", "localhost", 200),
        ("GET /", "other.example", 421),
        ("GET /", "localhost.other.example:8090", 421),
        ("GET /", "", 421),
        ("POST /", "localhost", 405),
        ("GET /nothing", "localhost", 404),
    ] {
        let response = dashboard.ask(request, host);
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")),
            "{request} {host}: {response}"
        );
    }
    assert_eq!(client.info("persistence", "rdb_changes_since_last_save"), changes);
}
