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
//! | `serde` | `Serialize` and `Deserialize` for a [`Decision`] |
//! | `tower` | `RateLimitLayer`, the HTTP middleware |
//! | `axum` | The same, reading the peer's address from axum's `ConnectInfo` |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each of these rooms imports only from those below it, apart from the handle in `client`, which the
// calls in `commands` are methods of.
mod builder;
mod client;
mod http;

mod commands;
mod outage;

mod store;

mod wire;

mod error;
mod seldom;

pub use self::http::address::{Addresses, Caller, address_key};
pub use self::http::admission::{Admitter, Ticket, Visit};
pub use self::http::headers::HeaderStyle;
pub use self::http::keys::{hashed, key_for, nested_prefix};
#[cfg(feature = "tower")]
pub use self::http::layer::{EmptyRefusal, RateLimit, RateLimitLayer, Refusal};
pub use self::http::supplier::Follow;
pub use builder::Builder;
pub use client::Weir;
pub use commands::charge::{Charge, Cost};
pub use commands::controls::{Credit, CreditOptions};
pub use commands::counters::{Count, Step};
pub use commands::decision::{Decision, Rule, Source};
pub use commands::hold::{Hold, HoldRequest};
pub use commands::hour::{MinuteOfKey, MinuteOfName};
pub use commands::ids::{HoldPage, IdStatus, Outcome, Status};
pub use commands::info::{Info, LimitInfo, RuleInfo};
pub use commands::nodes::{Node, Role, Session, Tally, TopBy};
pub use commands::prefetch::Prefetch;
pub use commands::reason::Reason;
pub use commands::reasons::RefusalTally;
pub use commands::stock::Stock;
pub use commands::take::{Peek, Take};
pub use commands::words::Command;
pub use error::{Error, Result};
pub use outage::OnError;
/// The version of redis-rs whose types this crate takes and returns.
pub use redis;
pub use store::transport::Credentials;
pub use weir_core::{TestClock, Time};

/// What a request, such as a [`Take`], becomes when it is awaited.
type Pending<'a, T> = std::pin::Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// The manual's examples must compile too.
#[cfg(all(doctest, feature = "axum", feature = "tls"))]
#[doc = include_str!("../../../docs/reference/rust.md")]
#[doc = include_str!("../../../docs/reference/clients.md")]
#[doc = include_str!("../../../docs/reference/prefetching.md")]
#[doc = include_str!("../../../docs/reference/http.md")]
struct Manual;
