//! The options with which callers share one limit, which takes and holds both have, and `CL.DRAIN`.

use crate::wire::call::{Call, Effect};
use crate::{HoldRequest, Peek, Result, Take, Weir};
use weir_core::command::take::Reserve;

macro_rules! reserve_options {
    ($($request:ident),+) => {$(
        impl $request<'_> {
            /// The cost fits only if so many units of every enforced rule are left afterwards. Batch
            /// work then leaves a reserve for everybody else.
            pub fn leave(mut self, units: u64) -> Self {
                self.options_mut().leave = Some(Reserve::Units(units)).filter(|_| units > 0);
                self
            }

            /// As [`leave`](Self::leave), with a percentage of each rule's capacity.
            pub fn leave_percent(mut self, percent: u8) -> Self {
                self.options_mut().leave = Some(Reserve::Percent(percent)).filter(|_| percent > 0);
                self
            }
        }
    )+};
}

macro_rules! waiting_options {
    ($($request:ident),+) => {$(
        impl<'a> $request<'a> {
            /// With [`block`](Self::block): from 1 to 5, and 3 by default. A lower number is served first.
            pub fn priority(mut self, priority: u8) -> Self {
                self.options_mut().priority = Some(priority);
                self
            }

            /// With [`block`](Self::block): within a priority, the tenants that are waiting get equal
            /// shares of the units. Callers without one are one tenant.
            pub fn tenant(mut self, name: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
                self.options_mut().tenant = Some(name.as_ref());
                self
            }

            /// Gives the [`tenant`](Self::tenant) so many shares, from 1 to 1,000.
            pub fn weight(mut self, weight: u16) -> Self {
                self.options_mut().weight = Some(weight);
                self
            }
        }
    )+};
}

reserve_options!(Take, Peek, HoldRequest);
waiting_options!(Take, HoldRequest);

impl Weir {
    /// Takes whatever `key` has above `leave` units, and returns how many that was. It is how to say
    /// that a supplier has only so many left. [`follow`](Self::follow) does that from a response.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let taken = weir.drain("model", "500/m", 12).await?;
    /// # Ok(()) }
    /// ```
    pub async fn drain(&self, key: impl AsRef<[u8]>, limit: &str, leave: u64) -> Result<u64> {
        let call = Call::on_key("CL.DRAIN", key.as_ref(), Effect::Repeatable);
        self.query(call.arg((limit, "LEAVE", leave))).await
    }
}
