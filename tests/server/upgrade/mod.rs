//! This build beside the released one, which `make test-upgrade` builds first.

mod calls;
mod data;
mod replies;

use crate::harness::{Launch, Server, module};

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/released/libweir.so");

fn released() -> Launch {
    Launch::plain().config(&format!("loadmodule {RELEASED}"))
}

/// Restarts a server of the released build with this one.
fn upgrade(server: &mut Server) {
    server.edit_config(|text| text.replace(RELEASED, module()));
    server.restart();
}
