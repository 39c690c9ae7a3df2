//! A typed method and a typed result for each of the module's commands.

pub mod controls;
pub mod counters;
pub mod ids;
pub mod info;
pub mod nodes;
pub mod reasons;
pub mod stock;
pub mod take;
mod throttle;
pub mod words;
