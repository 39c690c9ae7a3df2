//! The RESP port.

mod clients;
mod commands;
mod connections;
mod manual;

use crate::harness::{Gateway, program, without_module};
use weir_harness::{Launch, Server};

fn start(flags: &str) -> Gateway {
    let flags = format!("--resp 127.0.0.1:0 --timeout 60 {flags}");
    Gateway::launch(program(), tempfile::tempdir().unwrap(), &flags)
}

fn in_front_of(server: &Server) -> Gateway {
    start(&format!("--url {}", server.url()))
}

/// Runs `test` on a gateway for each kind of store: memory, a plain server, and the module.
fn on_each_store(flags: &str, test: impl Fn(&Gateway)) {
    let (plain, weir) = (Launch::managed().start(), Launch::weir().start());
    for store in [String::new(), without_module(&plain.url()), format!("--url {}", weir.url())] {
        println!("with the flags {store:?}");
        test(&start(&format!("{store} {flags}")));
    }
}
