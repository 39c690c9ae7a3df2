//! `CL.STOCK`.

use crate::wire::call::{Call, Effect};
use crate::wire::reply::Elements;
use crate::{Reason, Result, Weir};
use std::time::Duration;

/// The levels of a stock, after a change.
///
/// ```
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let opened = weir.create_stock("seats", 100).await?.allowed;
/// weir.add_stock("seats", 20, Some(b"delivery-7")).await?;
/// let stock = weir.stock("seats").await?;
/// println!("{} for sale, {} in carts, {} sold", stock.available, stock.held, stock.sold);
/// let closed = weir.set_stock("seats", 0).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stock {
    /// Whether the change was made.
    pub allowed: bool,
    /// The units that can be taken.
    pub available: u64,
    /// The units in holds.
    pub held: u64,
    /// The units that are sold.
    pub sold: u64,
    /// Why.
    pub reason: Reason,
}

/// [`Stock`] has an example of each.
impl Weir {
    /// Sets the unsold units: those available and those held.
    pub async fn set_stock(&self, key: impl AsRef<[u8]>, units: u64) -> Result<Stock> {
        self.levels(change(key.as_ref(), "SET").arg(units)).await
    }

    /// Puts `units` into a new key. It refuses a key that exists.
    pub async fn create_stock(&self, key: impl AsRef<[u8]>, units: u64) -> Result<Stock> {
        self.levels(change(key.as_ref(), "SET").arg(units).arg("NX")).await
    }

    /// Adds available units, or removes some. An id makes it safe to repeat for 30 days.
    pub async fn add_stock(
        &self,
        key: impl AsRef<[u8]>,
        units: i64,
        id: Option<&[u8]>,
    ) -> Result<Stock> {
        self.levels(change(key.as_ref(), "ADD").arg(units).id(id)).await
    }

    /// As [`add_stock`](Self::add_stock), with the id remembered for `keep`.
    pub async fn add_stock_with_keep(
        &self,
        key: impl AsRef<[u8]>,
        units: i64,
        id: impl AsRef<[u8]>,
        keep: Duration,
    ) -> Result<Stock> {
        let call = change(key.as_ref(), "ADD").arg(units);
        self.levels(self.with_kept_id(call, id.as_ref(), keep)).await
    }

    /// The levels as they are. A missing key is refused.
    pub async fn stock(&self, key: impl AsRef<[u8]>) -> Result<Stock> {
        self.levels(Call::on_key("CL.STOCK", key.as_ref(), Effect::Read).arg(("ADD", 0))).await
    }

    async fn levels(&self, call: Call) -> Result<Stock> {
        let mut reply = Elements::of(self.send(&call).await?)?;
        Ok(Stock {
            allowed: reply.allowed()?,
            available: reply.read()?,
            held: reply.read()?,
            sold: reply.read()?,
            reason: reply.read()?,
        })
    }
}

/// Not even `SET` is safe to repeat: it would put back what was sold in between.
fn change(key: &[u8], action: &str) -> Call {
    Call::on_key("CL.STOCK", key, Effect::Once).arg(action)
}
