//! The manual's transcripts, which the module's own tests run too.

use super::start;
use crate::harness::without_module;
use walkdir::WalkDir;
use weir_harness::Launch;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Commands, each with its reply.
type Transcript = Vec<(String, String)>;

fn transcripts() -> Vec<Transcript> {
    let places = ["docs", "README.md", "clients/python/README.md"];
    let files = places.into_iter().flat_map(|place| WalkDir::new(format!("{ROOT}/{place}")));
    let files = files.map(|entry| entry.unwrap().into_path());
    let mut found = Vec::new();
    for page in files.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        for rest in std::fs::read_to_string(page).unwrap().split("```redis").skip(1) {
            let exchanges = rest.split("```").next().unwrap().split("\n> ").skip(1);
            let exchanges = exchanges.map(|exchange| exchange.split_once('\n').unwrap());
            found.push(exchanges.map(|(command, reply)| (command.into(), reply.into())).collect());
        }
    }
    found
}

/// It does if it is a command of Redis itself, concerns one node, or warms up.
fn needs_module(command: &str) -> bool {
    let name = command.split(' ').next().unwrap();
    !(name.starts_with("CL.") || name == "DEL")
        || ["CL.STATS", "CL.TOP", "CL.POLICY"].contains(&name)
        || command.contains("warmup=")
}

/// Each transcript gets a gateway of its own, with the flags that `empty_store` gives.
fn run_transcripts(empty_store: impl Fn() -> String) {
    let all = transcripts();
    let can_run = |it: &&Transcript| !it.iter().any(|(command, _)| needs_module(command));
    let (mut blocks, mut commands) = (0, 0);
    for transcript in all.iter().filter(can_run) {
        let gateway = start(&empty_store());
        let mut client = gateway.redis_client();
        transcript.iter().for_each(|(command, reply)| client.expect(command, reply));
        (blocks, commands) = (blocks + 1, commands + transcript.len());
    }
    let ran = format!("{blocks} of {} transcripts ran, with {commands} commands", all.len());
    assert!(blocks * 3 >= all.len() * 2 && commands >= 60, "only {ran}");
    println!("{ran}");
}

#[test]
fn the_transcripts_hold_in_memory() {
    run_transcripts(String::new);
}

#[test]
fn the_transcripts_hold_on_a_server_without_the_module() {
    let server = Launch::managed().start();
    run_transcripts(|| {
        server.client().ok("FLUSHALL");
        without_module(&server.url())
    });
}
