//! A decision as HTTP headers.

use crate::{Decision, Reason, Rule};
use std::time::Duration;

/// The largest integer that a structured field can hold.
const LARGEST: u64 = 999_999_999_999_999;

/// One item of `RateLimit-Policy`, and the item of `RateLimit` that goes with it.
struct Quota<'a> {
    name: &'a str,
    limit: u64,
    period: Option<Duration>,
    available: u64,
    /// The time until the caller has more than `available`.
    window: Option<Duration>,
}

impl Decision {
    /// The HTTP headers that tell a client about this decision, with names in lower case.
    ///
    /// | Header | Value |
    /// | --- | --- |
    /// | `retry-after` | The seconds to wait, on a refusal that waiting will end |
    /// | `x-ratelimit-limit`, `x-ratelimit-remaining` | Units |
    /// | `x-ratelimit-reset` | The seconds until the limit is full |
    /// | `ratelimit-policy`, `ratelimit` | As in draft-ietf-httpapi-ratelimit-headers-12 |
    ///
    /// With [`detail`](crate::Take::detail) the last two have an item for each enforced rule, and
    /// give its period. A limit that is `off` or not known has none but the first.
    ///
    /// ```
    /// # fn example(decision: weir_client::Decision) {
    /// for (name, value) in decision.headers() {
    ///     println!("{name}: {value}");
    /// }
    /// # }
    /// ```
    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let mut headers = Vec::new();
        if let (false, Some(wait)) = (self.allowed, self.retry_after) {
            headers.push(("retry-after", seconds(wait).max(1).to_string()));
        }
        let (Some(limit), Some(remaining)) = (self.limit, self.remaining) else { return headers };
        let mut quotas = self.quotas();
        if self.parts().iter().all(|part| part.rules().is_empty()) {
            let window = if self.allowed { self.reset_after } else { self.retry_after };
            quotas.push(Quota {
                name: "default",
                limit,
                period: None,
                available: remaining,
                window,
            });
        } else if quotas.is_empty() {
            // A limit that is only on trial is none of the client's business.
            return headers;
        }
        headers.push(("x-ratelimit-limit", limit.to_string()));
        headers.push(("x-ratelimit-remaining", remaining.to_string()));
        headers
            .extend(self.reset_after.map(|time| ("x-ratelimit-reset", seconds(time).to_string())));
        let policies =
            quotas.iter().map(|quota| item(quota.name, ('q', quota.limit), quota.period));
        headers.push(("ratelimit-policy", policies.collect::<Vec<_>>().join(", ")));
        let states =
            quotas.iter().map(|quota| item(quota.name, ('a', quota.available), quota.window));
        headers.push(("ratelimit", states.collect::<Vec<_>>().join(", ")));
        headers
    }

    fn quotas(&self) -> Vec<Quota<'_>> {
        // Two keys may have the same rule. The one with the fewest units left then speaks for both.
        let mut rules = Vec::<&Rule>::new();
        for rule in self.parts().iter().flat_map(Self::rules).filter(|rule| rule.is_enforced()) {
            match rules.iter_mut().find(|same| same.text == rule.text) {
                Some(same) => *same = std::cmp::min_by_key(*same, rule, |rule| rule.remaining),
                None => rules.push(rule),
            }
        }
        // A suspension or a lock leaves nothing available, whatever the rules have counted.
        let is_barred = matches!(self.reason, Reason::Suspended | Reason::Locked);
        let quotas = rules.into_iter().filter_map(|rule| {
            Some(Quota {
                name: &rule.text,
                limit: rule.limit?,
                period: rule.window(),
                available: if is_barred { 0 } else { rule.remaining? },
                window: if is_barred { self.retry_after } else { rule.next_after },
            })
        });
        quotas.collect()
    }
}

fn item(name: &str, (parameter, units): (char, u64), window: Option<Duration>) -> String {
    let is_plain =
        |character: &char| matches!(character, ' '..='~') && !matches!(character, '"' | '\\');
    let name: String = name.chars().filter(is_plain).collect();
    let window = window.filter(|window| !window.is_zero());
    let window = window.map(|window| format!(";w={}", seconds(window))).unwrap_or_default();
    format!("\"{name}\";{parameter}={}{window}", units.min(LARGEST))
}

/// Rounded up, so that a client that waits so long has waited enough.
fn seconds(time: Duration) -> u64 {
    (time.as_secs_f64().ceil() as u64).min(LARGEST)
}
