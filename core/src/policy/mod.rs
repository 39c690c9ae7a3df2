//! Policies: named limits that replace the text of a call. A node has its own, and those that all
//! nodes share.

mod bus;
mod limits;
mod plans;
mod shared;
mod table;
mod text;

pub use bus::{Inbox, Message};
pub use limits::{CallLimit, Limits, Source};
pub use plans::Plans;
pub use shared::{Fields, SHARED_KEY, Share, Shared};
pub use table::{MAX_POLICIES, Policies, Policy, describe_change, describe_changes, digest};
pub use text::{from_load_arguments, overlay, setting};
