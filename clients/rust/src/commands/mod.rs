//! A typed method and a typed result for each of the module's commands.

pub mod charge;
pub mod controls;
pub mod counters;
pub mod decision;
pub mod hold;
pub mod hour;
pub mod ids;
pub mod info;
pub mod nodes;
pub mod options;
pub mod parting;
pub mod prefetch;
mod quota;
pub mod reason;
pub mod reasons;
mod sharing;
pub mod slots;
pub mod stock;
pub mod summary;
pub mod take;
mod throttle;
pub mod words;
