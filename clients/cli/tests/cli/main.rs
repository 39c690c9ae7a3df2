//! The program against real servers.

use weir_harness as servers;

#[cfg(feature = "browser-tests")]
mod browser;
mod connecting;
mod controls;
mod dashboard;
mod doctor;
mod explain;
mod logs;
mod no_module;
mod policies;
mod replay;
mod stats;
mod support;
mod top;
mod usage;
