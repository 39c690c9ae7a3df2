//! What belongs to this server and not to its data: policies, statistics and the most refused
//! keys. None of it is stored in keys or replicated.

mod policies;
mod policy_text;
mod shared;
mod stats;
mod top;

pub use policies::Policies;
pub use policy_text::{from_load_arguments, overlay, setting};
pub use shared::{Node, Resolved, start, stop, try_with, with};
pub use stats::{Outcome, Row};
pub use top::TRACKED;
