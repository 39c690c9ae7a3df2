//! Weir: rate limits and bounded counters for Redis and Valkey. See docs/architecture.md.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing,
        clippy::string_slice,
        clippy::arithmetic_side_effects
    )
)]

mod bucket;
mod command;
mod counter;
mod decimal;
mod error;
mod host;
mod ledger;
mod limit;
mod limiter;
mod node;
mod numkeys;
mod reason;
#[cfg(any(test, fuzzing))]
pub mod simulation;
mod store;
mod syntax;
#[cfg(test)]
mod testing;
mod throttle;
mod time;
mod wire;

static MODULE: host::Module = host::Module {
    name: c"weir",
    commands: command::TABLE,
    start: |arguments| node::from_load_arguments(arguments).map(node::start),
    stop: node::stop,
    data_loaded: || _ = node::with(node::Node::restart_warm_up),
    info: command::stats::info_fields,
    setting: command::policy::SETTING,
};

host::export!(MODULE);
