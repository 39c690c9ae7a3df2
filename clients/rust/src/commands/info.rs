//! `CL.INFO`.

use crate::wire::call::{Call, Effect};
use crate::wire::reply::{self, Elements, Fields};
use crate::{Result, Time, Weir};
use redis::Value;
use std::time::Duration;

/// What a key holds.
///
/// ```
/// # use weir_client::{Info, Weir};
/// # async fn example(weir: Weir) -> weir_client::Result<()> {
/// match weir.info("user:1").await? {
///     Some(Info::Limit(info)) => println!("{} used under {}", info.used, info.rule),
///     Some(Info::Integer { value, .. }) => println!("a counter at {value}"),
///     None => println!("no such key"),
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a box would make it awkward to match on")]
pub enum Info {
    /// A counter, or a key of `CL.THROTTLE`.
    Integer {
        /// The value in decimal, since it may be big.
        value: String,
        /// The key's time to live, if it has one.
        ttl: Option<Duration>,
    },
    /// The state of a limit.
    Limit(LimitInfo),
}

/// The state of a limit. With several rules, the figures are those of the rule with the fewest
/// units left. [`Info`] has an example.
#[derive(Clone, Debug, PartialEq)]
pub struct LimitInfo {
    /// The kind of rule, such as `gcra` or `stock`.
    pub kind: String,
    /// The limit, as it was last stored.
    pub rule: String,
    /// The capacity, or `None` for `off`.
    pub limit: Option<u64>,
    /// The units in use.
    pub used: u64,
    /// The units left, or `None` for `off`.
    pub remaining: Option<u64>,
    /// The time until the limit is full, or `None` if time won't fill it.
    pub reset_after: Option<Duration>,
    /// The time that a lockout still runs.
    pub locked_for: Option<Duration>,
    /// The key's time to live, if it has one.
    pub ttl: Option<Duration>,
    /// The ids that the key remembers.
    pub ids: u64,
    /// The live holds.
    pub holds: u64,
    /// The units in those holds.
    pub held: u64,
    /// Each rule in force.
    pub rules: Vec<RuleInfo>,
    /// The units that have rolled over into the present window.
    pub rolled_over: u64,
    /// A wallet's credits that expire, the soonest first: the units left, and the time.
    pub credits: Vec<(u64, Duration)>,
    /// Under `history`, each window that has ended, the newest first: its start, and the units used.
    pub history: Vec<(Time, u64)>,
    fields: Fields,
}

/// The state of one rule of a limit.
///
/// ```
/// # fn example(info: weir_client::LimitInfo) {
/// for rule in info.rules {
///     println!("{} used under {}", rule.used, rule.text);
/// }
/// # }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RuleInfo {
    /// The rule in the server's spelling.
    pub text: String,
    /// The capacity, or `None` for `off`.
    pub limit: Option<u64>,
    /// The units in use, which debt can take past the capacity.
    pub used: u64,
    /// The units left, or `None` for `off`.
    pub remaining: Option<u64>,
    /// The time until the rule is full, or `None` if time won't fill it.
    pub reset_after: Option<Duration>,
}

impl RuleInfo {
    fn read(reply: Value) -> Result<Self> {
        let mut reply = Elements::of(reply)?;
        Ok(Self {
            text: reply.read()?,
            limit: reply.count()?,
            used: reply.read()?,
            remaining: reply.count()?,
            reset_after: reply.duration()?,
        })
    }
}

impl LimitInfo {
    /// Any field of the reply, also one that only some keys have.
    ///
    /// ```
    /// # fn example(info: weir_client::LimitInfo) {
    /// let sold: Option<u64> = info.field("sold");
    /// # }
    /// ```
    pub fn field<T: redis::FromRedisValue>(&self, name: &str) -> Option<T> {
        self.fields.read(name).ok()
    }
}

impl Weir {
    /// What `key` holds, or `None` if it doesn't exist. [`Info`] has an example.
    pub async fn info(&self, key: impl AsRef<[u8]>) -> Result<Option<Info>> {
        let call = Call::on_key("CL.INFO", key.as_ref(), Effect::Read);
        reply::optional(self.send(&call).await?, Info::read)
    }
}

impl Info {
    pub(crate) fn read(reply: Value) -> Result<Self> {
        let fields = Fields::of(reply)?;
        let duration = |name| fields.read(name).map(reply::duration);
        let (kind, ttl): (String, _) = (fields.read("type")?, duration("ttl_ms")?);
        if kind == "integer" {
            return Ok(Self::Integer { value: fields.read("value")?, ttl });
        }
        let pairs = |name| {
            fields.read::<Vec<[u64; 2]>>(name).unwrap_or_default().into_iter().map(<(_, _)>::from)
        };
        Ok(Self::Limit(LimitInfo {
            kind,
            rule: fields.read("rule")?,
            limit: reply::count(fields.read("limit")?),
            used: fields.read("used")?,
            remaining: reply::count(fields.read("remaining")?),
            reset_after: duration("reset_ms")?,
            locked_for: duration("locked_ms")?.filter(|time| !time.is_zero()),
            ttl,
            ids: fields.read("ids")?,
            holds: fields.read("holds")?,
            held: fields.read("held")?,
            rules: reply::list(fields.read("rules")?, RuleInfo::read)?,
            rolled_over: fields.read("rolled_over").unwrap_or(0),
            credits: pairs("credits")
                .map(|(units, ms)| (units, Duration::from_millis(ms)))
                .collect(),
            history: pairs("history").map(|(ms, used)| (Time::from_ms(ms), used)).collect(),
            fields,
        }))
    }
}
