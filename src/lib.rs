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

mod background;
mod bucket;
mod command;
mod counter;
mod decimal;
mod engine;
mod error;
mod format;
mod host;
mod ids;
mod node;
mod numkeys;
mod policy;
mod reason;
mod rules;
#[cfg(any(test, fuzzing))]
pub mod simulation;
mod spec;
mod state;
mod stats;
mod store;
mod syntax;
#[cfg(test)]
mod testing;
mod throttle;
mod time;
mod waiting;
mod wire;

static MODULE: host::Module = host::Module {
    name: c"weir",
    commands: command::TABLE,
    start: |arguments| {
        policy::from_load_arguments(arguments).map(|own| node::start(own, host::warn))
    },
    stop: node::stop,
    data_loaded: background::data_loaded,
    tick: background::tick,
    alarm: background::alarm,
    receive: background::sharing::receive,
    is_called: command::waiting::is_called,
    time_out: command::waiting::time_out,
    waiter_gone: command::waiting::leave,
    info: command::stats::info_fields,
    setting: command::policy::SETTING,
};

host::export!(MODULE);
