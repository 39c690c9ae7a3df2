//! Several gateways, clusters, outages, logins and TLS.

use crate::grpc;
use crate::harness::{Connection, Gateway, METHOD, failed_start, program, request};
use std::process::Command;
use weir_harness::{
    Certificates, Cluster, Group, Launch, eventually, in_parallel, output, tcp_url, tool,
};

pub const RULES: &str = "
domain: d
descriptors:
- {key: site, rate_limit: {limit: total 100000}}
- {key: user, rate_limit: {limit: total 100}}
routes:
- {name: site, limit: total 100000}
- {name: user, by: address, limit: total 100}";

/// Sends 400 requests through two gateways by each protocol, and checks what passed and was charged.
pub fn two_gateways_share_the_limit(store: &str) {
    let flags = format!("{store} --timeout 60 --on-error raise");
    let gateways =
        [Gateway::start(RULES, &flags), Gateway::start(RULES, &(flags + " --threads 2"))];
    let ways: [fn(&mut Connection) -> u16; 2] =
        [|it| it.ask("site=1 user=1").status, |it| it.auth("GET /", "").status];
    for send in ways {
        let statuses = in_parallel(8, |number| {
            let mut connection = gateways[number % 2].connect();
            (0..50).map(|_| send(&mut connection)).collect::<Vec<_>>()
        });
        let count = |wanted| statuses.concat().iter().filter(|status| **status == wanted).count();
        assert_eq!([200, 429].map(count), [100, 300]);
    }
    assert_eq!(gateways[0].ask("site=1,+0").summary(), "200 99900");
}

#[test]
fn two_gateways_on_one_server_admit_exactly_the_limit() {
    let server = Launch::weir().start();
    two_gateways_share_the_limit(&format!("--url {}", server.url()));
    assert_eq!(server.client().ok("CL.INFO site").field("used").int(), 100);
}

#[test]
fn two_gateways_on_a_cluster_admit_exactly_the_limit_and_leave_no_ids() {
    let cluster = Cluster::start(3, 0);
    two_gateways_share_the_limit(&format!("--url {}", cluster.url()));
    for key in ["d:site:1", "d:user:1", "site", "user:127.0.0.1"] {
        let info = cluster.owner_of(key).client().ok(&format!("CL.INFO {key}"));
        assert_eq!(["used", "ids"].map(|name| info.field(name).int()), [100, 0], "{key}");
    }
}

#[test]
fn a_dead_server_gives_what_on_error_says_until_it_is_back() {
    let mut server = Launch::weir().start();
    let start =
        |flags| Gateway::start(RULES, &format!("--url {} --timeout 5 {flags}", server.url()));
    let gateways =
        ["--on-error allow", "--on-error refuse", "--on-error raise", "--local-share 0.01"]
            .map(start);
    let statuses =
        || gateways.each_ref().map(|it| [it.ask("user=1").status, it.auth("GET /", "").status]);
    assert_eq!(statuses(), [[200; 2]; 4]);
    server.kill();
    assert_eq!(statuses(), [[200; 2], [429; 2], [503; 2], [200; 2]]);
    assert_eq!(statuses(), [[200; 2], [429; 2], [503; 2], [429; 2]]);
    for gateway in &gateways {
        assert_eq!(gateway.metric(r#"store_errors_total{kind="unavailable"}"#), 4);
        assert_eq!(gateway.log().matches("unavailable").count().min(1), 1);
        assert_eq!(gateway.connect().send("GET /healthcheck", "", "").status, 200);
    }
    server.restart();
    eventually("the gateways are back", || statuses() == [[200; 2]; 4]);
}

#[test]
fn after_a_failover_the_count_goes_on() {
    let mut group = Group::start(2);
    let url = tcp_url(&group.sentinel);
    let gateway = Gateway::start(
        RULES,
        &format!("--url {url} --sentinel weir --on-error refuse --timeout 5"),
    );
    assert_eq!(gateway.ask("user=1,+40").summary(), "200 60");
    group.nodes[1].catch_up_with(&group.nodes[0]);
    group.nodes[0].kill();
    assert_eq!(gateway.ask("user=1,+0").summary(), "429 over");
    eventually("the replica serves", || gateway.ask("user=1,+0").status == 200);
    assert_eq!(gateway.ask("user=1").summary(), "200 59");
}

#[test]
fn a_gateway_that_is_out_of_files_refuses_and_does_not_fail_open() {
    let server = Launch::weir().start();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 40 && exec "$0" "$@""#]).arg(program().get_program());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rules.yaml"), RULES).unwrap();
    let flags = format!("--config rules.yaml --url {} --on-error allow --timeout 60", server.url());
    let gateway = Gateway::launch(limited, folder, &flags);
    let mut flood: Vec<_> = (0..60).map(|_| gateway.connect()).collect();
    eventually("its files run out", || gateway.log().contains("can't accept"));
    assert_eq!(flood[0].ask("user=1").summary(), "429 over");
    assert_eq!(flood[0].auth("GET /", "").status, 503);
    drop(flood);
    eventually("it recovers", || gateway.ask("user=1").summary() == "200 99");
    assert_eq!(gateway.metric(r#"store_errors_total{kind="unavailable"}"#), 0);
    assert!(gateway.metric(r#"store_errors_total{kind="overloaded"}"#) >= 2);
}

#[test]
fn a_gateway_that_gets_no_cpu_does_not_take_that_for_an_outage() {
    let server = Launch::weir().start();
    let gateway = Gateway::start(RULES, &format!("--url {} --timeout 2", server.url()));
    assert_eq!(gateway.ask("user=1,+100").status, 200);
    let mut client = server.client();
    client.ok("CLIENT PAUSE 60000 WRITE");
    std::thread::scope(|scope| {
        let asked = scope.spawn(|| gateway.ask("user=1").status);
        eventually("the take waits", || client.info("clients", "blocked_clients") == "1");
        gateway.process.signal(libc::SIGSTOP);
        client.ok("CLIENT UNPAUSE");
        client.let_pass_ms(2_500);
        gateway.process.signal(libc::SIGCONT);
        assert_eq!(asked.join().unwrap(), 429);
    });
}

#[test]
fn a_wrong_login_and_a_missing_module_stop_the_start_and_an_outage_does_not() {
    let (mut server, plain) = (Launch::weir().start(), Launch::plain().start());
    server.client().ok("ACL SETUSER gateway on >s3cret ~site ~user:* ~weir:policies +@all");
    let login = format!("--url {} --timeout 60 --user gateway --password", server.url());
    for (flags, cause) in [
        (format!("{login} wr0ng"), "denied"),
        (format!("{login} wr0ng --no-module"), "denied"),
        (format!("--url {} --timeout 60", plain.url()), "give --no-module"),
    ] {
        let fault = failed_start(program(), &flags);
        assert!(fault.contains(cause) && !fault.contains("wr0ng"), "{fault}");
    }
    for mode in ["", "--no-module"] {
        let gateway = Gateway::start(RULES, &format!("{login} s3cret {mode}"));
        assert_eq!(gateway.auth("GET /", "").status, 200, "{}", gateway.log());
    }

    server.kill();
    let flags = format!("--url {} --timeout 5 --user gateway --password wr0ng", server.url());
    let gateway = Gateway::start(RULES, &format!("{flags} --on-error refuse"));
    assert_eq!(gateway.auth("GET /", "").status, 429);
    server.restart();
    eventually("the mistake shows", || gateway.auth("GET /", "").status == 500);
    assert_eq!(gateway.ask("user=1").status, 500);
}

#[test]
fn with_tls_a_plain_connection_gets_only_health_and_a_renewed_certificate_is_served() {
    let (old, new) = (Certificates::new(), Certificates::new());
    let [cert, key] = ["weir.crt", "weir.key"].map(|name| old.path(name));
    let gateway =
        Gateway::start(RULES, &format!("--tls-cert {cert} --tls-key {key} --resp 127.0.0.1:0"));
    let status = |line| gateway.connect().send(line, "", "").status;
    assert_eq!(["GET /healthcheck", "GET /auth", "GET /metrics"].map(status), [200, 400, 400]);
    assert!(plain_grpc_is_served(&gateway, "grpc.health.v1.Health/Check"));
    assert!(!plain_grpc_is_served(&gateway, METHOD));
    assert_eq!(gateway.redis_client().try_run("PING"), None);

    let trusts = |certificates: &Certificates| {
        let mut grpcurl = tool("grpcurl");
        grpcurl.args(["-cacert", &certificates.path("ca.crt"), &gateway.grpc, "list"]);
        grpcurl.output().unwrap().status.success()
    };
    std::fs::copy(new.path("weir.crt"), cert).unwrap();
    eventually("half a renewal is seen", || gateway.log().contains("last good certificate stays"));
    assert!(trusts(&old));
    std::fs::copy(new.path("weir.key"), key).unwrap();
    eventually("the renewal is seen", || gateway.log().contains("reloaded the certificate"));
    assert!(trusts(&new));
}

#[test]
fn it_speaks_tls_on_both_sides_and_can_demand_a_certificate() {
    let certificates = Certificates::new();
    let server = certificates.launch().on_loopback().start();
    let [ca, cert, key] = ["ca.crt", "weir.crt", "weir.key"].map(|name| certificates.path(name));
    let flags = format!(
        "--url rediss://127.0.0.1:{} --timeout 60 --cacert {ca} --cert {cert} --key {key} \
         --tls-cert {cert} --tls-key {key} --tls-client-ca {ca}",
        server.port()
    );
    let gateway = Gateway::start(RULES, &flags);
    let grpcurl = |own: &[&str]| {
        let mut grpcurl = tool("grpcurl");
        grpcurl.args(["-cacert", &ca, "-d", &request("user=1").to_string()]).args(own);
        grpcurl.args([&gateway.grpc, METHOD]);
        grpcurl
    };
    assert!(
        output(&mut grpcurl(&["-cert", &cert, "-key", &key])).contains(r#""limitRemaining": 99"#)
    );
    assert!(!grpcurl(&["-connect-timeout", "1"]).output().unwrap().status.success());
    assert_eq!(server.client().ok("CL.INFO d:user:1").field("used").int(), 1);

    let fetch = "import ssl, sys, http.client as http
context = ssl.create_default_context(cafile=sys.argv[2])
context.verify_flags = 0
if sys.argv[3:]: context.load_cert_chain(*sys.argv[3:])
connection = http.HTTPSConnection(sys.argv[1], context=context)
connection.request('GET', '/auth')
print(connection.getresponse().status)";
    let arguments = ["-c", fetch, &gateway.http, &ca, &cert, &key];
    assert_eq!(output(tool("python3").args(arguments)), "200\n");
    assert!(!tool("python3").args(&arguments[..4]).output().unwrap().status.success());
}

/// Whether the method knows of an empty message that is sent without TLS.
fn plain_grpc_is_served(gateway: &Gateway, method: &str) -> bool {
    const UNIMPLEMENTED: &str = "12";
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (response, mut stream) = grpc::begin(&grpc::connect(gateway).await, method, 0, 0).await;
        let _ = stream.send_data(Default::default(), true);
        response.await.unwrap().headers().get("grpc-status").is_none_or(|it| it != UNIMPLEMENTED)
    })
}
