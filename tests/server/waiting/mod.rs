//! BLOCK: who is served, when, and what else can end a wait.

mod fairness;
mod interruptions;
mod order;
mod several_keys;

use crate::harness::{Client, Server, eventually};

fn await_waiting(server: &Server, count: usize) {
    let mut client = server.client();
    eventually(&format!("{count} wait"), || {
        client.info("weir", "weir_waiting") == count.to_string()
    });
}

/// Sends `line` and returns once the caller is in line.
fn join(server: &Server, mut client: Client, line: &str) -> Client {
    let before: usize = server.client().info("weir", "weir_waiting").parse().unwrap();
    client.send(line);
    await_waiting(server, before + 1);
    client
}

fn waiter(server: &Server, line: &str) -> Client {
    join(server, server.client(), line)
}

#[track_caller]
fn assert_gets(client: &mut Client, pattern: &str) {
    let reply = client.receive().expect("a reply");
    assert!(reply.is(pattern), "     got {reply}\nexpected {pattern}");
}
