//! Black-box tests against real servers.

use weir_harness as harness;

mod access;
mod billing;
mod carts;
mod clean_up;
mod controls;
mod counters;
mod defaults;
mod failures;
mod holds;
mod jobs;
mod limits;
mod loading;
mod manual;
mod memory;
mod operations;
mod policies;
mod replication;
mod samples;
mod scrambled;
mod several_rules;
mod sharing;
mod soak;
mod statistics;
mod stored_forms;
mod throttle;
mod unloading;
#[cfg(feature = "upgrade-tests")]
mod upgrade;
mod waiting;
mod writes;
