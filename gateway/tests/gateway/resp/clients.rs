//! Real clients, through the port.

use super::{on_each_store, start};
use crate::harness::{Gateway, program, without_module};
use redis_cell_rs::{Cmd, Key, Policy, Verdict};
use std::fs::File;
use std::time::Duration;
use weir_client::{Error, Weir, redis};
use weir_harness::{Certificates, Launch, calls, eventually, output, tool};

const PASSWORD: &str = "--resp-password s3cret";

fn url(gateway: &Gateway) -> String {
    format!("redis://:s3cret@{}/0", gateway.resp)
}

/// Runs a script that has the port's URL as `url`, and gives what it prints.
fn python(gateway: &Gateway, script: &str) -> String {
    let script = format!("import sys\nfrom weir_client import *\nurl = sys.argv[1]\n{script}");
    let mut python = tool("python");
    output(python.env("PYTHONPATH", "clients/python/src").args(["-c", &script, &url(gateway)]))
}

#[test]
fn redis_cli_works_in_both_protocols_and_as_a_pipe() {
    on_each_store(PASSWORD, |gateway| {
        let cli = |line: &str| {
            let (host, port) = gateway.resp.split_once(':').unwrap();
            let mut cli = tool("redis-cli");
            cli.env("REDISCLI_AUTH", "s3cret").args(["-h", host, "-p", port]).args(line.split(' '));
            cli
        };
        assert_eq!(output(&mut cli("-2 cl.throttle k 15 30 60")), "0\n16\n15\n-1\n2\n");
        assert_eq!(output(&mut cli("-3 CL.INCR n 5")), "0\n5\n5\n-1\nok\n");

        let input = |text: &str| {
            std::fs::write(gateway.path("input"), text).unwrap();
            File::open(gateway.path("input")).unwrap()
        };
        let typed = input("CL.TAKE t 'total 3'\nDEL t\n");
        assert_eq!(output(cli("--csv").stdin(typed)), "0,3,2,0,-1,1,\"ok\"\n1\n");
        let packed = input(&"*2\r\n$7\r\nCL.INCR\r\n$1\r\nn\r\n".repeat(300));
        assert!(output(cli("--pipe").stdin(packed)).contains("errors: 0, replies: 300"));
        assert!(output(&mut cli("CL.INCR n")).starts_with("0\n306\n"));
    });
}

#[test]
fn redis_cell_rs_works_unchanged() {
    on_each_store(PASSWORD, |gateway| {
        for protocol in ["resp2", "resp3"] {
            let client = redis::Client::open(format!("{}?protocol={protocol}", url(gateway)));
            let mut connection = client.unwrap().get_connection().unwrap();
            let key = Key::pair("user", protocol);
            let policy = Policy::new(1, 1, Duration::from_secs(3_600), 1);
            let command = redis::Cmd::from(Cmd::new(&key, &policy));
            let is_allowed =
                |()| matches!(command.query(&mut connection).unwrap(), Verdict::Allowed(_));
            assert_eq!([(); 3].map(is_allowed), [true, true, false]);
        }
    });
}

#[test]
fn the_python_client_works_unchanged() {
    let script = "
import asyncio
weir = Weir.from_url(url, timeout=60)
weir.share('api', 'total 3')
print([weir.take('k', '@api').allowed for _ in range(4)], weir.info('k').used, weir.delete('k'))
with weir.hold('tokens', 'total 100', cost=60) as hold:
    hold.settle(25)
print(weir.take({'tokens': 'total 100', 'other': '5/h'}, cost=5).allowed, weir.info('tokens').used)
try:
    weir.take('k', '100/60')
except CommandError as error:
    print(error)

async def crowd():
    async with AsyncWeir.from_url(url, timeout=60) as weir:
        takes = [weir.take(f'user:{n % 20}', 'total 7') for n in range(200)]
        print(sum(decision.allowed for decision in await asyncio.gather(*takes)))
asyncio.run(crowd())";
    let expected = "[True, True, True, False] 3 True\nTrue 30\n\
                    bad limit '100/60': '60' needs a unit: ms, s, m, h, d or w\n140\n";
    on_each_store(PASSWORD, |gateway| assert_eq!(python(gateway, script), expected));
}

#[test]
fn a_transaction_charges_nothing_and_says_what_to_write() {
    let script = "
import redis
client = redis.Redis.from_url(url)
try:
    client.pipeline().execute_command('CL.TAKE', 'k', 'total 5').execute()
except redis.ResponseError as error:
    print('pipeline(transaction=False)' in str(error))
print(client.pipeline(transaction=False).execute_command('CL.TAKE', 'k', 'total 5').execute()[0][2])";
    assert_eq!(python(&start(PASSWORD), script), "True\n4\n");
}

#[test]
fn weirs_clients_take_a_dead_server_for_an_outage_and_send_nothing_twice() {
    let mut server = Launch::managed().start();
    let gateway = start(&format!("{} {PASSWORD}", without_module(&server.url())));
    server.kill();
    let script = "
for on_error in ['allow', 'refuse']:
    decision = Weir.from_url(url, timeout=60, on_error=on_error).take('k', '5/h')
    print(decision.allowed, decision.degraded)
try:
    Weir.from_url(url, timeout=60).take('k', '5/h')
except Unavailable as outage:
    print(outage.may_have_run)";
    assert_eq!(python(&gateway, script), "True True\nFalse True\nTrue\n");

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let weir = Weir::builder(url(&gateway)).timeout(Duration::from_secs(60)).build().unwrap();
    let take = || runtime.block_on(weir.take("k", "total 5").into_future());
    assert!(matches!(take(), Err(Error::Unavailable(_))));
    assert_eq!(gateway.metric(r#"commands_total{command="cl.take",result="error"}"#), 4);
    server.restart();
    eventually("the server is back", || take().is_ok());
    assert_eq!(take().unwrap().remaining, Some(3));
}

#[test]
fn a_gateway_that_is_out_of_files_does_not_make_the_python_client_fail_open() {
    let server = Launch::managed().start();
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -n 40 && exec "$0" "$@""#]).arg(program().get_program());
    let flags = format!("--resp 127.0.0.1:0 {PASSWORD} {}", without_module(&server.url()));
    let gateway = Gateway::launch(limited, tempfile::tempdir().unwrap(), &flags);
    let script = format!(
        "
import pathlib, redis, socket, time
weir = Weir.from_url(url, timeout=5, on_error='allow')
# The client stays connected to the gateway, which will need a new connection to the server.
weir.peek('k', '5/h')
redis.Redis.from_url({:?}).client_kill_filter(user='app')
time.sleep(0.2)
flood = [socket.create_connection(('127.0.0.1', int(url[:-2].split(':')[-1]))) for _ in range(60)]
while 'accept' not in pathlib.Path({:?}).read_text():
    time.sleep(0.01)
decision = weir.take('k', '5/h')
print(decision.allowed, decision.degraded)",
        server.url(),
        gateway.path(".log")
    );
    assert_eq!(python(&gateway, &script), "False True\n");
    assert!(gateway.metric(r#"store_errors_total{kind="overloaded"}"#) >= 1);
}

#[test]
fn the_port_speaks_tls_if_the_others_do() {
    let (certificates, server) = (Certificates::new(), Launch::weir().start());
    let [ca, cert, key] = ["ca.crt", "weir.crt", "weir.key"].map(|name| certificates.path(name));
    let mut command = program();
    command.envs([("WEIR_RESP", "127.0.0.1:0"), ("WEIR_RESP_PASSWORD", "s3cret")]);
    let flags = format!("--url {} --timeout 60 --tls-cert {cert} --tls-key {key}", server.url());
    let gateway = Gateway::launch(command, tempfile::tempdir().unwrap(), &flags);
    let mut cli = tool("redis-cli");
    cli.args([
        "--tls",
        "--cacert",
        &ca,
        "-u",
        &format!("rediss://default:s3cret@{}", gateway.resp),
    ]);
    assert_eq!(output(cli.args(["CL.INCR", "n"])), "0\n1\n1\n-1\nok\n");
    assert_eq!(calls(&server, "cl.incr"), 1);
}
