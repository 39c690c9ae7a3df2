//! Whether a take was the one that used up a share of its quota.

use crate::wire::call::millis;
use crate::{Decision, Reason, Rule};
use weir_core::limit::quota_rank;

impl Decision {
    /// Whether this call took the key's quota from under `share` of it in use to at least that. Of
    /// all callers only one sees that, so it can send the alert. For several keys it is true if it
    /// is for one of the [`parts`](Self::parts).
    ///
    /// **The call must ask for [`detail`](crate::Take::detail).** The quota is the enforced rule
    /// with the longest period, and only the detail tells that from the others.
    ///
    /// It is false for a replay and in an outage. It is false too where the reply doesn't tell what
    /// was in use before: for [`Take::amend`](crate::Take::amend), and for a forced or booked take
    /// that leaves the quota empty.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let decision = weir.take("user:1", "10/s and calendar 1000/month").detail().await?;
    /// if decision.crossed(0.8) {
    ///     println!("80% of this month's calls are used");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn crossed(&self, share: f64) -> bool {
        if !(share > 0.0 && share <= 1.0) {
            log::warn!("`crossed` needs a share over 0 and at most 1, such as 0.8, not {share}");
        } else if self.granted > 0 && self.source.is_none() && !self.degraded {
            log::warn!("`crossed` is always false for a take that didn't ask for `detail`");
        }
        let mut by_the_server = self.parts().iter().filter(|part| !part.degraded);
        by_the_server.any(|part| part.key_crossed(share).unwrap_or(false))
    }

    fn key_crossed(&self, share: f64) -> Option<bool> {
        let quota = self.quota()?;
        let charged = self.lists.as_ref()?.charged;
        let limit = quota.limit?;
        let remaining = quota.remaining?;
        // `remaining` stops at 0, and so hides how far into debt the call went.
        let may_be_in_debt =
            matches!(self.reason, Reason::Forced | Reason::Booked) && remaining == 0;
        // 100 * 0.07 is a little over 7.
        let mark = (limit as f64 * share).next_down().ceil() as u64;
        let used = limit.saturating_sub(remaining);
        Some(!may_be_in_debt && used.saturating_sub(charged) < mark && mark <= used)
    }

    /// The enforced rule with the longest period, and of two such the smaller. The call must ask for
    /// [`detail`](crate::Take::detail).
    pub fn quota(&self) -> Option<&Rule> {
        let enforced = self.rules().iter().filter(|rule| rule.is_enforced());
        enforced.max_by_key(|rule| quota_rank(rule.period.map(millis), rule.limit.unwrap_or(0)))
    }

    /// One key's grant of an amend, which has charged only what it adds to the `earlier` one.
    pub(crate) fn amending(&self, earlier: &Self) -> Self {
        let mut part = self.clone();
        if let Some(lists) = part.lists.as_mut().filter(|_| self.reason != Reason::Replayed) {
            lists.charged = self.granted.saturating_sub(earlier.granted);
        }
        part
    }
}
