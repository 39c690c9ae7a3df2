//! A decision as HTTP headers.

use crate::commands::summary::chains;
use crate::{Decision, Reason, Rule};
use std::collections::HashMap;
use std::time::Duration;
use weir_core::limit::{self, Gcra};

/// The largest integer that a structured field can hold.
const LARGEST: u64 = 999_999_999_999_999;

/// Which version of draft-ietf-httpapi-ratelimit-headers the `RateLimit` headers follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HeaderStyle {
    /// `"gcra 100/1m";a=99;w=1`: each item is named after its rule.
    #[default]
    Draft12,
    /// `"api";r=99;t=1`, which Cloudflare sends and huggingface_hub reads. The rule with the fewest
    /// units left comes first, named after the limit's `@name` or `default`. The next is `api_2`.
    Draft8,
}

/// One item of `RateLimit-Policy`, and the item of `RateLimit` that goes with it.
struct Quota<'a> {
    rule: &'a str,
    /// The limit's `@name`.
    name: Option<&'a str>,
    limit: u64,
    /// The time in which the rule gives `limit` units.
    period: Option<Duration>,
    /// The units that the rule gives in its own period, and that period.
    rate: Option<(u64, Duration)>,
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
    /// With [`detail`](crate::Take::detail) the last two have an item for each enforced rule, the
    /// tightest first, and give its period. A limit that is `off` or not known has none but the first.
    ///
    /// ```
    /// # fn example(decision: weir_client::Decision) {
    /// for (name, value) in decision.headers() {
    ///     println!("{name}: {value}");
    /// }
    /// # }
    /// ```
    pub fn headers(&self) -> Vec<(&'static str, String)> {
        self.headers_in(HeaderStyle::default())
    }

    /// As [`headers`](Self::headers), in a style of your choice.
    pub fn headers_in(&self, style: HeaderStyle) -> Vec<(&'static str, String)> {
        let mut headers = Vec::new();
        if let (false, Some(wait)) = (self.allowed, self.retry_after) {
            headers.push(("retry-after", seconds(wait).max(1).to_string()));
        }
        let (Some(limit), Some(remaining)) = (self.limit, self.remaining) else { return headers };
        let mut quotas = self.quotas();
        if self.parts().iter().all(|part| part.rules().is_empty()) {
            let window = if self.allowed { self.reset_after } else { self.retry_after };
            quotas.push(Quota {
                rule: "default",
                name: None,
                limit,
                period: None,
                rate: None,
                available: remaining,
                window,
            });
        } else if quotas.is_empty() {
            // A limit that is only on trial, or that only counts, is none of the client's business.
            return headers;
        }
        headers.push(("x-ratelimit-limit", limit.to_string()));
        headers.push(("x-ratelimit-remaining", remaining.to_string()));
        headers
            .extend(self.reset_after.map(|time| ("x-ratelimit-reset", seconds(time).to_string())));
        // Some readers look only at the first item.
        quotas.sort_by_key(|quota| quota.available);
        let names = match style {
            HeaderStyle::Draft12 => quotas.iter().map(|quota| quotable(quota.rule)).collect(),
            HeaderStyle::Draft8 => plain_names(&quotas),
        };
        let list = |parameters: &dyn Fn(&Quota) -> String| {
            let items = names.iter().zip(&quotas);
            let items = items.map(|(name, quota)| format!("\"{name}\"{}", parameters(quota)));
            items.collect::<Vec<_>>().join(", ")
        };
        headers.push(("ratelimit-policy", list(&|quota| quota.policy())));
        headers.push(("ratelimit", list(&|quota| quota.state(style))));
        headers
    }

    /// One for each enforced rule. A chain has those of its first key, with what the others add.
    fn quotas(&self) -> Vec<Quota<'_>> {
        let mut quotas = Vec::<Quota>::new();
        for chain in chains(self.parts()).filter(|chain| !chain.iter().any(Self::is_harmless)) {
            let name = chain[0].lists.as_ref().and_then(|lists| lists.name.as_deref());
            let rules = chain[0].rules().iter().filter(|rule| rule.is_enforced());
            for quota in rules.filter_map(|rule| Self::quota_of(rule, name, chain)) {
                // Two keys may have the same rule. The one with the fewest units left speaks for both.
                match quotas.iter_mut().find(|same| same.rule == quota.rule) {
                    Some(same) if quota.available < same.available => *same = quota,
                    Some(_) => {}
                    None => quotas.push(quota),
                }
            }
        }
        quotas
    }

    /// `rule` is one of those of the first key of `chain`.
    fn quota_of<'a>(rule: &'a Rule, name: Option<&'a str>, chain: &[Self]) -> Option<Quota<'a>> {
        let rest = &chain[1..];
        // Only a bucket's capacity differs from its count. A window's includes its credit.
        let (count, period) = match rule.clause().map(|clause| clause.rule) {
            Some(limit::Rule::Gcra(Gcra { count, burst, period_ms })) if burst != count => {
                let seconds_to_fill = period_ms as f64 / 1e3 * burst as f64 / count as f64;
                (count, Duration::try_from_secs_f64(seconds_to_fill).ok().or(rule.period))
            }
            _ => (rule.limit?, rule.period),
        };
        let limit =
            rest.iter().filter_map(|part| part.limit).fold(rule.limit?, u64::saturating_add);
        let left = rest
            .iter()
            .filter_map(|part| part.remaining)
            .fold(rule.remaining?, u64::saturating_add);
        // A suspension or a lock leaves its own key nothing, whatever that key's rules have counted.
        let bar =
            chain.iter().find(|part| matches!(part.reason, Reason::Suspended | Reason::Locked));
        Some(Quota {
            rule: &rule.text,
            name,
            limit,
            period,
            rate: rule.period.map(|period| (count, period)),
            available: if bar.is_some() { 0 } else { left },
            window: bar.map_or(rule.next_after, |part| part.retry_after),
        })
    }
}

impl Quota<'_> {
    /// A window is in whole seconds. If that makes it longer, the quota grows with it, so that
    /// `100/s burst=10` reads as 100 in a second and not as 10.
    fn policy(&self) -> String {
        let Some(period) = self.period.filter(|period| !period.is_zero()) else {
            return format!(";q={}", self.limit.min(LARGEST));
        };
        let window = seconds(period);
        let units = match (self.rate, period.subsec_nanos()) {
            (Some((count, time)), 1..) => {
                u128::from(count) * u128::from(window) * 1_000 / time.as_millis().max(1)
            }
            _ => self.limit.into(),
        };
        format!(";q={};w={window}", units.min(LARGEST.into()))
    }

    fn state(&self, style: HeaderStyle) -> String {
        let units = self.available.min(LARGEST);
        let window = self.window.map_or(0, seconds);
        match style {
            HeaderStyle::Draft12 if window == 0 => format!(";a={units}"),
            HeaderStyle::Draft12 => format!(";a={units};w={window}"),
            HeaderStyle::Draft8 => format!(";r={units};t={window}"),
        }
    }
}

fn quotable(text: &str) -> String {
    let is_plain =
        |character: &char| matches!(character, ' '..='~') && !matches!(character, '"' | '\\');
    text.chars().filter(is_plain).collect()
}

/// Some readers of the older style accept only word characters.
fn plain_names(quotas: &[Quota]) -> Vec<String> {
    let mut counts = HashMap::<String, u32>::new();
    let names = quotas.iter().map(|quota| {
        let name = quota
            .name
            .unwrap_or("default")
            .replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            number => format!("{name}_{number}"),
        }
    });
    names.collect()
}

/// Rounded up, so that a client that waits so long has waited enough.
fn seconds(time: Duration) -> u64 {
    (time.as_secs_f64().ceil() as u64).min(LARGEST)
}
