//! Weir: rate limits and bounded counters for Redis and Valkey. See docs/internals/architecture.md.

#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::string_slice))]
#![cfg_attr(not(test), deny(clippy::arithmetic_side_effects))]

mod background;
mod command;
mod error;
mod host;
mod node;
mod stats;
mod store;
mod waiting;

static MODULE: host::Module = host::Module {
    name: c"weir",
    commands: &command::TABLE,
    start: node::start,
    stop: node::stop,
    data_loaded: background::data_loaded,
    tick: background::tick,
    alarm: background::alarm,
    receive: background::sharing::receive,
    is_called: |ticket| node::with(|node| node.line.is_called(ticket)),
    time_out: command::waiting::time_out,
    waiter_gone: |scope, ticket| drop(command::waiting::leave(scope, ticket, false)),
    info: command::stats::info_fields,
    setting: command::policy::SETTING,
};

host::export!(MODULE);
