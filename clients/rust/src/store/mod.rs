//! The seam between the client's calls and whatever decides them.

mod gates;
pub mod memory;
pub mod module;
pub mod no_module;
pub mod transport;
mod waiting;

use crate::Pending;
use crate::store::transport::Census;
use crate::wire::call::Call;
use redis::Value;
use tokio::time::Instant;

/// Takes a command's words, and gives its reply.
///
/// The client holds it as a trait object, and its futures are boxed. That keeps the types of
/// connections out of the caller's futures: the compiler follows a type only so deep to prove that
/// it is `Send`, and an axum handler needs much of that depth for itself.
pub trait Store: Send + Sync {
    /// A write returns once `replicas` have it. A block is counted from `started`.
    fn send<'a>(&'a self, call: &'a Call, replicas: u32, started: Instant) -> Pending<'a, Value>;

    /// The positions of `keys`, in groups that one command can serve: those of each slot in a
    /// cluster, and otherwise all.
    fn groups<'a>(&'a self, keys: &'a [&[u8]], started: Instant) -> Pending<'a, Vec<Vec<usize>>>;

    /// Whether the servers decide, with the module.
    fn uses_module(&self) -> bool;

    /// How many keys it has dropped before their time, for lack of room in this process.
    fn dropped_keys(&self) -> u64 {
        0
    }

    /// Every server of the deployment.
    fn census(&self) -> Pending<'_, Census>;
}
