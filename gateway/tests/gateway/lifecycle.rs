//! Reloads and the drain.

use crate::harness::{Gateway, METHOD, program, replace, request};
use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weir_harness::{Launch, eventually, output};

fn rules(total: u32) -> String {
    format!(
        "routes:\n- {{name: all, limit: total {total}}}\n\
         domain: d\ndescriptors: [{{key: k, rate_limit: {{limit: total {total}}}}}]\n"
    )
}

fn await_limit(gateway: &Gateway, total: u32) {
    let wanted = total.to_string();
    eventually("the new limit is in force", || {
        gateway.auth("GET /", "").header("x-ratelimit-limit") == Some(&wanted)
    });
}

/// Ends the load also when a test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn a_reload_under_load_drops_no_request_and_a_bad_file_changes_nothing() {
    let gateway = Gateway::start(&rules(9_000_000), "");
    let (path, is_over) = (gateway.path("rules.yaml"), AtomicBool::new(false));
    let load = || {
        let (mut connection, mut count) = (gateway.connect(), 0);
        while !is_over.load(Relaxed) {
            assert_eq!(connection.ask("k=1").status, 200);
            count += 1;
        }
        count
    };
    let sent: u32 = std::thread::scope(|scope| {
        let (callers, stop) = ([scope.spawn(load), scope.spawn(load)], Stop(&is_over));
        replace(&path, &rules(9_000_001));
        await_limit(&gateway, 9_000_001);

        replace(&path, &(rules(0) + "typo: 1\n"));
        eventually("the fault is logged", || gateway.log().contains("rules.yaml:5: "));
        fs::remove_file(&path).unwrap();
        eventually("the loss is logged", || gateway.log().contains("can't read the rules"));
        assert_eq!(gateway.auth("GET /", "").header("x-ratelimit-limit"), Some("9000001"));
        assert_eq!(gateway.metric(r#"reloads_total{result="failed"}"#), 2);
        assert_eq!(gateway.metric("rules_are_current"), 0);

        fs::write(&path, rules(9_000_002)).unwrap();
        await_limit(&gateway, 9_000_002);
        drop(stop);
        callers.map(|caller| caller.join().unwrap()).iter().sum()
    });
    assert_eq!(gateway.ask("k=1,+0").summary(), format!("200 {}", 9_000_002 - sent));
    assert_eq!(gateway.metric("rules_are_current"), 1);
}

#[test]
fn it_follows_swapped_symlinks_and_reloads_on_sighup() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_owned();
    let point = |link: &str, target: &str| {
        symlink(target, root.join(".next")).unwrap();
        fs::rename(root.join(".next"), root.join(link)).unwrap();
    };
    for (version, total) in [("v1/..a", 1), ("v1/..b", 2), ("v2", 3)] {
        fs::create_dir_all(root.join(version)).unwrap();
        fs::write(root.join(version).join("rules.yaml"), rules(total)).unwrap();
    }
    // v1 is laid out as Kubernetes mounts a ConfigMap.
    point("v1/..data", "..a");
    point("v1/rules.yaml", "..data/rules.yaml");
    point("current", "v1");
    let gateway = Gateway::launch(program(), folder, "--config current");
    await_limit(&gateway, 1);
    point("v1/..data", "..b");
    await_limit(&gateway, 2);
    point("current", "v2");
    await_limit(&gateway, 3);

    gateway.process.signal(libc::SIGHUP);
    eventually("it reloads", || gateway.metric(r#"reloads_total{result="ok"}"#) == 3);
}

#[test]
fn sigterm_closes_the_ports_and_answers_what_has_begun() {
    let server = Launch::weir().start();
    let mut client = server.client();
    let ways: [fn(&Gateway) -> bool; 2] = [
        |it| output(&mut it.grpcurl(METHOD, &request("k=1"))).contains(r#""limitRemaining": 4"#),
        |it| it.auth("GET /", "").header("x-ratelimit-remaining") == Some("4"),
    ];
    for is_granted in ways {
        let mut gateway = Gateway::on(&server, &rules(5), "");
        let mut idle = gateway.connect();
        assert_eq!(idle.ask("k=2").status, 200);
        client.ok("CLIENT PAUSE 60000 WRITE");
        std::thread::scope(|scope| {
            let asked = scope.spawn(|| is_granted(&gateway));
            eventually("the take waits", || client.info("clients", "blocked_clients") == "1");
            gateway.process.signal(libc::SIGTERM);
            eventually("the port is closed", || TcpStream::connect(&gateway.http).is_err());
            client.ok("CLIENT UNPAUSE");
            assert!(asked.join().unwrap());
        });
        assert!(gateway.process.0.wait().unwrap().success());
        assert!(!gateway.log().contains("still open"));
    }
}
