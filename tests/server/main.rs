//! Black-box tests against real servers.

mod harness;

mod access;
mod counters;
mod failures;
mod holds;
mod jobs;
mod limits;
mod loading;
mod memory;
mod policies;
mod replication;
mod samples;
mod scrambled;
mod statistics;
mod throttle;
mod writes;
