//! The client against real servers.

use weir_harness as servers;

mod site;
mod support;

mod busy;
mod chains;
mod cluster;
mod commands;
mod contention;
mod defaults;
mod floods;
mod holds;
mod hosts;
mod http;
mod http_options;
mod lines;
mod many_ids;
mod memory;
mod mistakes;
mod no_module;
mod one_product;
mod options;
mod outages;
mod outside;
mod prefetch;
mod refusals;
mod relay;
mod replication;
mod slots;
mod tls;
mod waiting;
