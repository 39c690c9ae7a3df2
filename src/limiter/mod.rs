//! One key's limit state, and what the commands do to it. Nothing here touches a server: a
//! [`Limiter`] is loaded, worked on in memory, and then either stored or dropped.

mod change;
mod claim;
mod expiry;
mod holds;
mod open;
mod state;
mod stock;
mod take;

pub use claim::{Claim, Mode, Terms, Ticket};
pub use holds::{Ending, end_holds};
pub use open::{Lifetime, Limiter};
pub use state::{Residue, State};
pub use take::{DEFAULT_KEEP_MS, Standing, conclude};
