//! The program against real servers.

use weir_harness as servers;

mod connecting;
mod doctor;
mod stats;
mod support;
mod top;
mod usage;
