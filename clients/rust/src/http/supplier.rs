//! Following what a supplier's response says about its own limits.

use crate::{Pending, Result, Weir};
use std::collections::HashMap;
use std::time::{Duration, SystemTime};

/// A mistaken `Retry-After` must not shut a key for years.
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
/// OpenAI's, Anthropic's, that of the IETF's early drafts, and the custom that those came from.
const REQUESTS_LEFT: [&str; 4] = [
    "x-ratelimit-remaining-requests",
    "anthropic-ratelimit-requests-remaining",
    "ratelimit-remaining",
    "x-ratelimit-remaining",
];
const TOKENS_LEFT: [&str; 2] =
    ["x-ratelimit-remaining-tokens", "anthropic-ratelimit-tokens-remaining"];

impl Weir {
    /// Makes your keys follow a supplier's response, which has this `status` and these `headers`.
    ///
    /// On a 429 or a 503, `Retry-After` suspends the keys, for a day at most. A count of what is left
    /// [drains](Self::drain) its key, if it is in the IETF's headers, or in OpenAI's or Anthropic's.
    /// A header that can't be read is passed over.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// let headers = [("x-ratelimit-remaining-tokens", "1200")];
    /// weir.follow(200, headers).requests("{ai}calls", "500/m").tokens("{ai}tokens", "90k/m").await?;
    /// # Ok(()) }
    /// ```
    pub fn follow(
        &self,
        status: u16,
        headers: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
    ) -> Follow<'_> {
        let headers = Headers::new(headers);
        Follow {
            weir: self,
            pause: headers.pause().filter(|_| matches!(status, 429 | 503)),
            requests_left: headers
                .least_of(&REQUESTS_LEFT)
                .into_iter()
                .chain(headers.ietf_count())
                .min(),
            tokens_left: headers.least_of(&TOKENS_LEFT),
            keys: Vec::new(),
        }
    }
}

/// What [`Weir::follow`] gives. Name its keys, and await it.
#[derive(Debug)]
#[must_use = "nothing is followed until this is awaited"]
pub struct Follow<'a> {
    weir: &'a Weir,
    pause: Option<Duration>,
    requests_left: Option<u64>,
    tokens_left: Option<u64>,
    /// Each with its limit, and what the supplier says is left of that.
    keys: Vec<(&'a [u8], &'a str, Option<u64>)>,
}

impl<'a> Follow<'a> {
    /// The key that counts your requests to the supplier.
    pub fn requests(mut self, key: &'a (impl AsRef<[u8]> + ?Sized), limit: &'a str) -> Self {
        self.keys.push((key.as_ref(), limit, self.requests_left));
        self
    }

    /// The key that counts their tokens.
    pub fn tokens(mut self, key: &'a (impl AsRef<[u8]> + ?Sized), limit: &'a str) -> Self {
        self.keys.push((key.as_ref(), limit, self.tokens_left));
        self
    }
}

impl<'a> IntoFuture for Follow<'a> {
    type Output = Result<()>;
    type IntoFuture = Pending<'a, ()>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            for (key, limit, left) in self.keys {
                if let Some(pause) = self.pause {
                    self.weir.suspend(key, Some(pause.min(LONGEST_PAUSE))).await?;
                }
                if let Some(left) = left {
                    self.weir.drain(key, limit, left.min(weir_core::limit::MAX_COUNT)).await?;
                }
            }
            Ok(())
        })
    }
}

/// The lines of each header, by its name in lower case.
struct Headers(HashMap<String, Vec<String>>);

impl Headers {
    fn new(lines: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Self {
        let mut headers = HashMap::<String, Vec<String>>::new();
        for (name, value) in lines {
            let value = String::from_utf8_lossy(value.as_ref()).trim().to_owned();
            headers.entry(name.as_ref().to_ascii_lowercase()).or_default().push(value);
        }
        Self(headers)
    }

    fn lines(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.get(name).into_iter().flatten().map(String::as_str)
    }

    fn items(&self, name: &str) -> impl Iterator<Item = &str> {
        self.lines(name).flat_map(|line| line.split(',')).map(str::trim)
    }

    fn least_of(&self, names: &[&str]) -> Option<u64> {
        names.iter().flat_map(|name| self.items(name)).filter_map(|count| count.parse().ok()).min()
    }

    /// A date is set against the response's own, since the supplier's clock may differ from ours.
    fn pause(&self) -> Option<Duration> {
        let in_units = |name, unit_s: f64| {
            let number: f64 = self.lines(name).next()?.parse().ok()?;
            Duration::try_from_secs_f64(number * unit_s).ok()
        };
        let date = |name| httpdate::parse_http_date(self.lines(name).next()?).ok();
        let until_date = || {
            date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok()
        };
        in_units("retry-after-ms", 0.001)
            .or_else(|| in_units("retry-after", 1.0))
            .or_else(until_date)
    }

    /// The fewest requests left under any item of `RateLimit`. The count is `remaining` in draft 7,
    /// `r` from draft 8 on, and `a` in draft 12. An item's policy may say that it counts something else.
    fn ietf_count(&self) -> Option<u64> {
        let name_of = |item: &str| item.split(';').next().map(str::to_owned);
        let counts_requests = |item: &&str| {
            let mut policies =
                self.items("ratelimit-policy").filter(|own| name_of(own) == name_of(item));
            policies.all(|policy| {
                parameter(policy, &["qu"]).is_none_or(|unit| unit.contains("\"request"))
            })
        };
        let items = self.items("ratelimit").filter(counts_requests);
        items.filter_map(|item| parameter(item, &["remaining", "r", "a"])?.parse().ok()).min()
    }
}

fn parameter<'a>(item: &'a str, names: &[&str]) -> Option<&'a str> {
    let mut pairs = item.split(';').filter_map(|pair| pair.trim().split_once('='));
    pairs.find(|(name, _)| names.contains(name)).map(|(_, value)| value)
}

#[tokio::test]
async fn fuzzed_headers_add_no_unit_and_pause_for_a_day_at_most() {
    let samples = [
        "Retry-After: 30\nx-ratelimit-remaining-tokens: 900\nretry-after-ms: 1.5e3",
        "Retry-After: Fri, 15 Jan 2027 08:00:00 GMT\nDate: Fri, 15 Jan 2027 07:59:00 GMT",
        "RateLimit: \"a\";r=5;t=1, \"b\";a=7\nRateLimit-Policy: \"a\";q=9;qu=\"content-bytes\"",
    ];
    let weir = Weir::from_url("memory://").unwrap();
    weir_harness::fuzz(&samples, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let follow = weir.follow(429, text.lines().filter_map(|line| line.split_once(':')));
        let says_anything = follow.pause.is_some() || follow.requests_left.is_some();
        let work = async {
            weir.delete("k").await?;
            assert!(weir.take("k", "100/w").cost(50).await?.allowed);
            follow.requests("k", "100/w").await?;
            weir.peek("k", "100/w").cost(0).await
        };
        let work = tokio::task::unconstrained(work);
        let after =
            futures_util::FutureExt::now_or_never(work).expect("memory never waits").unwrap();
        assert!(after.remaining <= Some(50) && after.retry_after <= Some(LONGEST_PAUSE), "{text}");
        says_anything
    });
}
