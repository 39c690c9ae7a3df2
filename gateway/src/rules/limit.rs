//! A rule's limit: the text that Weir is given, and what Envoy is told about it.

use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::rate_limit::Unit;
use std::sync::Arc;
use weir_client::hashed;
use weir_core::limit::{self, Name, PoolKind, Rule};

/// The units that have one length.
const UNIT_SECONDS: [(Unit, u64); 5] = [
    (Unit::Second, 1),
    (Unit::Minute, 60),
    (Unit::Hour, 3_600),
    (Unit::Day, 86_400),
    (Unit::Week, 604_800),
];

#[derive(Clone)]
pub struct Limit {
    /// With its `@name`, if it has one.
    pub text: String,
    /// What the metrics call it.
    pub label: Arc<String>,
    /// The limit as a count in a unit, if it can be put so.
    pub rate: Option<(u64, Unit)>,
    /// Whether it can refuse: some rule of it is not on trial.
    pub is_enforced: bool,
    pub has_warmup: bool,
    pub is_concurrent: bool,
}

impl Limit {
    /// From Weir's own text. An `@name` in the text comes before `name`.
    pub fn parse(text: &str, name: &str, label: &str, is_shadow: bool) -> Result<Self, String> {
        let named = limit::parse(text.as_bytes()).map_err(|error| error.to_string())?;
        let Some(mut limit) = named.limit else {
            return Err(format!("{text:?} needs a limit after it, for when there is no policy"));
        };
        if limit.pool_kind() == Some(PoolKind::Stock) {
            return Err(format!("{text:?} needs a client, which knows when a unit is sold"));
        }
        for oddity in named.oddities {
            tracing::warn!("in the limit {text:?}, {oddity}");
        }
        limit.clauses.iter_mut().for_each(|clause| clause.shadow |= is_shadow);
        let text = match named.name.as_ref().map_or(name, Name::as_str) {
            "" => limit.to_string(),
            name => format!("@{} {limit}", policy_name(name)),
        };
        // Two rules that differed only in `shadow` may now be the same.
        limit::parse(text.as_bytes()).map_err(|error| error.to_string())?;
        let rate = match &limit.clauses[..] {
            [only] => unit_of(&only.rule).map(|unit| (only.rule.capacity(), unit)),
            _ => None,
        };
        let has_warmup = limit.clauses.iter().any(|clause| clause.warmup_ms.is_some());
        Ok(Self {
            text,
            label: Arc::new(label.into()),
            rate,
            is_enforced: limit.is_enforced(),
            has_warmup,
            is_concurrent: limit.pool_kind() == Some(PoolKind::Concurrent),
        })
    }

    /// From a count and a unit that is not `Unknown`, as Envoy gives them.
    pub fn per_unit(count: u32, unit: Unit, label: Arc<String>) -> Self {
        let text = match unit {
            Unit::Second => format!("fixed {count}/1s"),
            _ => format!("calendar {count}/{}", unit_word(unit)),
        };
        Self {
            text,
            label,
            rate: Some((count.into(), unit)),
            is_enforced: true,
            has_warmup: false,
            is_concurrent: false,
        }
    }
}

pub fn unit_word(unit: Unit) -> String {
    unit.as_str_name().to_ascii_lowercase()
}

/// envoyproxy/ratelimit allows any text as a name, and Weir doesn't. Such a name keeps what it can,
/// and a hash tells it from others that keep the same.
fn policy_name(name: &str) -> String {
    if Name::parse(name.as_bytes()).is_ok() {
        return name.into();
    }
    let kept = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    format!("{kept:.48}-{:.8}", hashed(name))
}

fn unit_of(rule: &Rule) -> Option<Unit> {
    let spelled = rule.to_string();
    match rule {
        Rule::Calendar(_) => {
            Unit::from_str_name(&spelled.split([' ', '/']).nth(2)?.to_ascii_uppercase())
        }
        // Its capacity is not its count.
        _ if spelled.contains("burst=") => None,
        _ => {
            let period_ms = rule.period_ms()?;
            UNIT_SECONDS.iter().find(|(_, seconds)| seconds * 1_000 == period_ms).map(|it| it.0)
        }
    }
}
