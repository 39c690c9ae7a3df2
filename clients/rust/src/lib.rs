//! An async client for Weir, the rate limits and bounded counters for Redis and Valkey.
//!
//! ```no_run
//! use std::time::Duration;
//! use weir_client::{OnError, Weir};
//!
//! # async fn example() -> weir_client::Result<()> {
//! let weir = Weir::builder("redis://localhost").on_error(OnError::Allow).build()?;
//!
//! let decision = weir.take("user:1", "10/s and 1000/d").await?;
//! if !decision.allowed {
//!     println!("come back in {:?}", decision.retry_after);
//! }
//!
//! let hold = weir.hold("tokens:1", "90k/m").cost(4000).block(Duration::from_secs(10)).await?;
//! hold.settle(3127).await?;
//!
//! let site = weir.prefetch("site", "100000/s");
//! assert!(site.take().await?.allowed);
//! # Ok(()) }
//! ```
//!
//! Start at [`Weir`]. It works with a lone server, a cluster and Sentinel, and runs on tokio. The
//! URL `memory://` needs no server.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `tls` | `rediss://` URLs |
//! | `tower` | `RateLimitLayer`, the HTTP middleware |
//! | `axum` | The same, reading the peer's address from axum's `ConnectInfo` |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod address;
mod builder;
mod charge;
mod client;
mod commands;
mod decision;
mod engine;
mod error;
mod fallback;
mod headers;
mod hold;
mod keys;
mod memory;
#[cfg(feature = "tower")]
mod middleware;
mod no_module;
mod outage;
mod parting;
mod prefetch;
mod quota;
mod reason;
mod refusals;
mod reply;
mod reports;
mod seldom;
mod slots;
mod store;
mod transport;
mod waiting;

pub use address::{Addresses, Caller, address_key};
pub use builder::Builder;
pub use charge::{Charge, Cost};
pub use client::Weir;
pub use commands::controls::Credit;
pub use commands::counters::{Count, Step};
pub use commands::ids::{HoldPage, IdStatus, Outcome, Status};
pub use commands::info::{Info, LimitInfo, RuleInfo};
pub use commands::nodes::{Node, Role, Session, Tally, TopBy};
pub use commands::reasons::RefusalTally;
pub use commands::stock::Stock;
pub use commands::take::{Peek, Take};
pub use commands::words::Command;
pub use decision::{Decision, Rule, Source};
pub use error::{Error, Result};
pub use headers::HeaderStyle;
pub use hold::{Hold, HoldRequest};
pub use keys::{hashed, key_for};
#[cfg(feature = "tower")]
pub use middleware::{EmptyRefusal, RateLimit, RateLimitLayer, Refusal};
pub use outage::OnError;
pub use prefetch::Prefetch;
pub use reason::Reason;
/// The version of redis-rs whose types this crate takes and returns.
pub use redis;
pub use transport::Credentials;
pub use weir_core::{TestClock, Time};

/// What a request, such as a [`Take`], becomes when it is awaited.
type Pending<'a, T> = std::pin::Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// The manual's examples must compile too.
#[cfg(all(doctest, feature = "axum", feature = "tls"))]
#[doc = include_str!("../../../docs/reference/rust.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/managed-host.md")]
struct ManagedHost;
