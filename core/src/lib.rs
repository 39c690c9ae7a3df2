//! Every decision that Weir makes, with no Redis, no clock and no I/O in it.
//!
//! The module runs this crate on a server's keys. [`Memory`] runs it on keys of its own, which is
//! all that a test needs:
//!
//! ```
//! use weir_core::{Memory, TestClock};
//!
//! let clock = TestClock::default();
//! let mut memory = Memory::new(clock.reader());
//! let mut take = || memory.run(&["CL.TAKE", "user:1", "fixed 1/1m"]).unwrap().to_string();
//! assert_eq!(take(), "[0, 1, 0, 0, 60000, 1, ok]");
//! assert_eq!(take(), "[1, 1, 0, 60000, 60000, 0, limited]");
//! clock.advance(std::time::Duration::from_secs(60));
//! assert_eq!(take(), "[0, 1, 0, 0, 60000, 1, ok]");
//! ```
//!
//! Any other store goes through the one entry point, [`execute`]. It parses a [`Request`], shows
//! its keys as [`Snapshot`]s, and makes the [`Writes`] that come back.
//!
//! The manual's page "Concepts" explains the words that are used here, and "Architecture" the folders.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::string_slice))]

pub mod command;
pub mod decimal;
mod error;
mod exact;
mod format;
mod key;
pub mod limit;
mod memory;
mod order;
pub mod policy;
mod reason;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
mod time;

pub use command::{Reply, ReplyWriter, Request, Value, execute};
pub use error::{Error, Escaped, NEEDS_HOLD, Quoted, Result};
pub use format::{blank_header, is_header};
pub use key::{
    Backlog, Bounds, Change, Edits, Keep, Members, Snapshot, StoredValue, Writes, range_of_record,
};
pub use memory::{Memory, StoredKey, TestClock};
pub use order::{Order, Standing};
pub use policy::Limits;
pub use reason::Reason;
pub use time::{Expiry, Time, Wait};

use exact::Exact;
use time::{Clock, NS_PER_MS, NS_PER_S};
