//! `weir.hold` and `weir.settle`.

use crate::harness::{Gateway, request, script, without_module};
use weir_harness::{Cluster, Launch, eventually, in_parallel};

const RULES: &str = "domain: d
descriptors:
- {key: slots, rate_limit: {limit: concurrent 2, hold_for: 10m}}
- {key: tokens, rate_limit: {limit: fixed 1000/1h}}
- {key: calls, rate_limit: {limit: total 3}}
- {key: trial, shadow_mode: true, rate_limit: {limit: concurrent 1}}";

#[test]
fn holds_begin_and_end_alike_on_every_store() {
    let (weir, plain) = (Launch::weir().start(), Launch::managed().start());
    let (cluster, url) = (Cluster::start(3, 0), |url| format!("--url {url}"));
    for store in [String::new(), url(weir.url()), without_module(&plain.url()), url(cluster.url())]
    {
        println!("with the flags {store:?}");
        let gateway = Gateway::start(RULES, &format!("{store} --timeout 60"));
        script(
            &gateway,
            "slots=1,weir.hold=a tokens=1,weir.hold=a,+900 calls=1  => 200 1 100 2
             slots=1,weir.hold=b tokens=1,weir.hold=b,+900 calls=1  => 429 1 over 2
             slots=1,weir.settle=b tokens=1,weir.settle=b,+50       => 200 - -
             slots=1,weir.hold=c tokens=1,+0                        => 200 0 100
             slots=1,weir.hold=d calls=1                            => 429 over 2
             slots=1,weir.settle=a tokens=1,weir.settle=a,+300      => 200 - -
             slots=1,+0 tokens=1,+0                                 => 200 1 700
             slots=1,weir.hold=e calls=1 calls=1 calls=1            => 429 - over over over
             slots=1,weir.hold=f tokens=1,weir.hold=f,+10           => 200 0 690
             tokens=1,weir.settle=f,+0 tokens=1,+0                  => 200 - 700
             trial=1,weir.hold=g                                    => 200 0
             trial=1,weir.hold=g                                    => 200 0",
        );
        let statuses =
            in_parallel(20, |id| gateway.ask(&format!("tokens=2,weir.hold={id},+900")).status);
        assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 1);
    }
}

#[test]
fn a_known_id_is_refused_and_from_then_on_gets_nothing_back_from_any_gateway() {
    let server = Launch::weir().start();
    let [first, second] = [(); 2].map(|()| Gateway::on(&server, RULES, ""));
    let long = "x".repeat(300);
    script(
        &first,
        &format!(
            "tokens=1,weir.hold=a,+100     => 200 900
             tokens=1,weir.hold=a,+100     => 429 over
             tokens=1,weir.hold=a,+7       => 429 over
             slots=1,weir.hold={long}      => 200 1
             slots=1,weir.hold={long} calls=1,+4 => 429 - over
             tokens=2,weir.hold=a,+100     => 200 900
             tokens=2,weir.settle=a,+10    => 200 -
             tokens=2,weir.hold=a,+100     => 429 over"
        ),
    );
    script(
        &second,
        &format!(
            "tokens=1,weir.settle=a,+0 slots=1,weir.settle={long}  => 200 - -
             tokens=1,+0 slots=1,+0                                => 200 900 1
             tokens=1,weir.settle=a,+500 tokens=1,+0               => 200 - 400"
        ),
    );
}

#[test]
fn hold_for_ends_a_hold_whose_settle_never_comes() {
    let server = Launch::weir().with_stopped_clock().start();
    let gateway = Gateway::on(&server, RULES, "");
    script(&gateway, "slots=1,weir.hold=a,+2 tokens=1,weir.hold=a => 200 0 999");
    server.client().expect("CL.HOLDS d:tokens:1 ID a", "[a, held, 1, 300000]");
    server.set_clock(599_000);
    script(&gateway, "slots=1,weir.hold=b => 429 over");
    server.set_clock(601_000);
    script(&gateway, "slots=1,weir.hold=b => 200 1");
}

#[test]
fn controls_reach_holds() {
    let server = Launch::weir().start();
    let gateway = Gateway::on(&server, RULES, "");
    server.client().ok("CL.OVERRIDE d:slots:ann SET 'concurrent 9'");
    server.client().ok("CL.SUSPEND d:slots:eve 1h");
    script(&gateway, "slots=ann,weir.hold=a => 200 8 \n slots=eve,weir.hold=a => 429 over");
}

#[test]
fn concurrent_without_a_hold_is_a_bad_request_that_the_log_names() {
    let gateway = Gateway::start(RULES, "");
    let fault = gateway.ask("calls=1 slots=1");
    assert!(fault.status == 400 && fault.body.contains("must end in weir.hold"), "{fault:?}");
    assert!(gateway.log().contains("must end in weir.hold"));
    script(&gateway, "calls=1 => 200 2");
}

#[test]
fn in_an_outage_a_hold_gets_what_on_error_says() {
    let mut server = Launch::weir().start();
    let start =
        |flags| Gateway::start(RULES, &format!("--url {} --timeout 5 {flags}", server.url()));
    let gateways = ["allow", "refuse", "raise", "local --local-share 0.5"];
    let gateways = gateways.map(|on_error| start(format!("--on-error {on_error}")));
    server.kill();
    let statuses = |request| gateways.each_ref().map(|gateway| gateway.ask(request).status);
    assert_eq!(statuses("slots=1,weir.hold=a"), [200, 429, 503, 200]);
    assert_eq!(statuses("slots=1,weir.hold=b"), [200, 429, 503, 429]);
    assert_eq!(statuses("slots=1,weir.settle=a"), [200, 200, 503, 200]);
    assert_eq!(statuses("slots=1,weir.hold=c"), [200, 429, 503, 200]);
}

#[test]
fn a_call_that_is_cancelled_gives_its_hold_back() {
    let server = Launch::weir().start();
    let (gateway, mut admin) = (Gateway::on(&server, RULES, ""), server.client());
    admin.ok("CLIENT PAUSE 60000 WRITE");
    let mut connection = gateway.connect();
    connection.write("POST /json", b"", &request("slots=1,weir.hold=a").to_string());
    eventually("the hold waits", || admin.info("clients", "blocked_clients") == "1");
    connection.hang_up();
    admin.ok("CLIENT UNPAUSE");
    admin.await_reply("CL.HOLDS d:slots:1 ID a", "[a, released, 1, *]");
}
