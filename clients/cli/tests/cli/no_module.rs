//! `--no-module`, on servers that allow only the commands that the manual says it needs.

use crate::servers::{Cluster, Launch, Server};
use crate::support::{Input, NO_SERVER, Run, command, run};
use serde_json::json;
use weir_client::Weir;

fn run_without_module(url: &str, line: &str) -> Run {
    run(url, &format!("--no-module --user app --password secret {line}"))
}

/// Uses some quotas as an application would. In a cluster they lie on several shards.
#[tokio::main(flavor = "current_thread")]
async fn use_quotas(weir: Weir) {
    for (key, limit, cost) in
        [("b", "total 10", 10), ("c", "total 10", 5), ("a", "fixed 50/h and fixed 100/d", 20)]
    {
        assert!(weir.take(key, limit).cost(cost).await.unwrap().allowed);
    }
    weir.suspend_forever("banned").await.unwrap();
    weir.share("api", "total 7").await.unwrap();
}

#[test]
fn usage_controls_and_explain_show_a_lone_server_and_a_cluster() {
    let (lone, cluster) = (Launch::managed().start(), Cluster::start_with(3, 0, Launch::managed));
    let add_strangers = |server: &Server| {
        server.client().script("ZADD {a}scores 1 ann\nLPUSH {a}list x\nSET {a}text hello");
    };
    [&lone, cluster.owner_of("a")].into_iter().for_each(add_strangers);
    for url in [lone.url(), cluster.url()] {
        let builder = Weir::builder(&url).timeout(std::time::Duration::from_secs(30));
        use_quotas(builder.without_module().build().unwrap());

        let usage = run_without_module(&url, "usage '[abc{]*' --json");
        let rows = usage.json().as_array().unwrap().clone();
        let used: Vec<_> = rows.iter().map(|row| json!([row["key"], row["used"]])).collect();
        assert_eq!(json!(used), json!([["b", 10], ["c", 5], ["a", 20]]));
        assert!(usage.err.contains("no quota to show: 4"), "{usage:?}");
        let controls = run_without_module(&url, "controls").lines();
        assert_eq!(controls, ["KEY CONTROL ENDS", "banned suspended never"]);
        let full = run_without_module(&url, "explain b --json").json();
        assert_eq!(json!([full["reason"], full["rules"][0]["used"]]), json!(["limited", 10]));
        let by_policy = run_without_module(&url, "explain new --limit @api --json").json();
        assert_eq!(by_policy["rules"][0]["rule"], "total 7");
        run_without_module(&url, "explain {a}scores").failed_with("wrong kind of value");
    }
}

#[test]
fn policies_are_applied_as_the_module_would_write_them() {
    let (cluster, with_module) =
        (Cluster::start_with(3, 0, Launch::managed), Launch::weir().start());
    let (url, owner) = (cluster.url(), cluster.owner_of("weir:policies"));
    owner.client().ok("HSET weir:policies old 1/s");
    let file = Input::of("api: 100 per minute; 1k/h\n'@web': off\n");
    assert_eq!(run_without_module(&url, &format!("policies diff {file}")).code, 1);
    let applied = run_without_module(&url, &format!("policies apply --prune {file}"));
    assert_eq!(applied.lines().last().unwrap(), "Made 3 changes.", "{applied:?}");
    assert_eq!(run_without_module(&url, &format!("policies diff {file}")).code, 0);

    assert_eq!(run(&with_module.url(), &format!("policies apply {file}")).code, 0);
    let stored = |server: &Server| server.client().ok("HMGET weir:policies api web old");
    assert_eq!(stored(owner), stored(&with_module));
    let exported = run_without_module(&url, "policies export").out;
    assert_eq!(exported, run(&with_module.url(), "policies export").out);
}

#[test]
fn doctor_checks_what_it_may_and_the_password_can_be_in_a_file() {
    let server = Launch::managed().config("maxmemory 1gb\nmaxmemory-policy allkeys-lru").start();
    let password = Input::of("secret\n");
    let found =
        run(&server.url(), &format!("--no-module --user app --password-file {password} doctor"));
    assert!(found.code == 1 && found.out.contains("maxmemory-policy is allkeys-lru"), "{found:?}");
    server.client().ok("CONFIG SET maxmemory-policy noeviction");
    let well = run_without_module(&server.url(), "doctor");
    assert!(well.code == 0 && well.out.contains("can't be read with CONFIG GET"), "{well:?}");
}

#[test]
fn what_needs_the_module_says_so_before_it_connects() {
    for name in ["stats", "top"] {
        let words = format!("{name} needs the module");
        run_without_module(NO_SERVER, name).failed_with(&words);
        Run::of(command(NO_SERVER, name).env("WEIR_NO_MODULE", "1")).failed_with(&words);
    }
}
