//! A descriptor's `rate_limit`.

use super::files::Fault;
use super::limit::Limit;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::rate_limit::Unit;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;
use std::sync::Arc;
use std::time::Duration;
use weir_core::limit::duration;

pub const DEFAULT_HOLD_FOR: Duration = Duration::from_secs(300);
const LONGEST_HOLD_FOR: Duration = Duration::from_secs(7 * 86_400);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenRateLimit {
    name: Option<String>,
    unit: Option<Spanned<String>>,
    /// As text, since templates often put a number in quotes.
    requests_per_unit: Option<Spanned<String>>,
    limit: Option<Spanned<String>>,
    unlimited: Option<bool>,
    charge: Option<Spanned<String>>,
    hold_for: Option<Spanned<String>>,
    replaces: Option<Vec<Spanned<WrittenName>>>,
    #[serde(rename = "detailed_metric")]
    _detailed_metric: Option<IgnoredAny>,
    #[serde(rename = "value_to_metric")]
    _value_to_metric: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenName {
    name: String,
}

/// A `rate_limit`, with the settings of its descriptor.
pub struct DescriptorRule {
    /// As it was written, and empty if there is none.
    pub name: String,
    pub limit: Limit,
    pub is_unlimited: bool,
    pub is_quota: bool,
    /// The names of rules that don't apply to a request if this one does.
    pub replaces: Vec<String>,
    pub metadata: Map<String, Value>,
    /// `None` leaves it to the requests to show.
    pub charging: Option<Charging>,
    /// The key of the mark that says that the rule gets reports.
    pub reports_mark: String,
    pub hold_for: Duration,
}

/// When Envoy sends a descriptor's own hits.
#[derive(Clone, Copy)]
pub enum Charging {
    /// As a cost, before the request.
    Before,
    /// As a report, after the response.
    After,
}

/// What a rule gets from the descriptor that it stands in.
pub struct Surroundings<'a> {
    /// The descriptor's place in its domain, such as `edge.path_/login`.
    pub path: &'a str,
    pub reports_mark: String,
    pub is_shadow: bool,
    pub is_quota: bool,
    pub metadata: Map<String, Value>,
}

impl DescriptorRule {
    pub fn new(written: &Spanned<WrittenRateLimit>, around: Surroundings) -> Result<Self, Fault> {
        let name = written.value.name.clone().unwrap_or_default();
        let mut replaces = Vec::new();
        for replaced in written.value.replaces.iter().flatten() {
            if replaced.value.name.is_empty() || replaced.value.name == name {
                return Err(Fault::at(replaced, "`replaces` needs the name of another rule"));
            }
            replaces.push(replaced.value.name.clone());
        }
        let text = limit_text(written)?;
        let label = if name.is_empty() { around.path } else { &name };
        let limit = Limit::parse(&text.value, &name, label, around.is_shadow);
        Ok(Self {
            limit: limit.map_err(|fault| Fault::at(&text, fault))?,
            name,
            is_unlimited: written.value.unlimited == Some(true),
            is_quota: around.is_quota,
            replaces,
            metadata: around.metadata,
            charging: written.value.charge.as_ref().map(parse_charging).transpose()?,
            reports_mark: around.reports_mark,
            hold_for: written
                .value
                .hold_for
                .as_ref()
                .map_or(Ok(DEFAULT_HOLD_FOR), parse_hold_for)?,
        })
    }
}

fn parse_charging(text: &Spanned<String>) -> Result<Charging, Fault> {
    match &text.value.trim().to_ascii_lowercase()[..] {
        "before" => Ok(Charging::Before),
        "after" => Ok(Charging::After),
        _ => Err(Fault::at(text, format!("`charge` is before or after, not {:?}", text.value))),
    }
}

fn parse_hold_for(text: &Spanned<String>) -> Result<Duration, Fault> {
    // A command would take a bare number for milliseconds, which nobody means here.
    if !text.value.contains(|sign: char| sign.is_ascii_alphabetic()) {
        return Err(Fault::at(text, "`hold_for` needs a unit, as in 30s or 10m"));
    }
    let time = duration::argument("hold_for", text.value.trim().as_bytes(), 1);
    let time = Duration::from_millis(time.map_err(|fault| Fault::at(text, fault))?);
    if time > LONGEST_HOLD_FOR {
        return Err(Fault::at(text, "`hold_for` is over 7 days"));
    }
    Ok(time)
}

fn parse_count(text: &Spanned<String>) -> Result<u32, Fault> {
    text.value.trim().replace('_', "").parse().map_err(|_| {
        Fault::at(text, format!("{:?} is not a whole number from 0 to {}", text.value, u32::MAX))
    })
}

fn limit_text(written: &Spanned<WrittenRateLimit>) -> Result<Spanned<String>, Fault> {
    let WrittenRateLimit { unit, requests_per_unit, limit, unlimited, .. } = &written.value;
    let unit = unit.as_ref().filter(|unit| !unit.value.is_empty());
    let text = match (unit, limit, unlimited.unwrap_or(false)) {
        (None, Some(limit), false) if requests_per_unit.is_none() => return Ok(limit.clone()),
        (None, None, true) => "off".into(),
        (Some(word), None, false) => {
            let unit = Unit::from_str_name(&word.value.trim().to_ascii_uppercase());
            let Some(unit) = unit.filter(|unit| *unit != Unit::Unknown) else {
                let units = "second, minute, hour, day, week, month or year";
                return Err(Fault::at(word, format!("the unit {:?} is not {units}", word.value)));
            };
            // envoyproxy/ratelimit reads a missing count as 0 too.
            let count = requests_per_unit.as_ref().map_or(Ok(0), parse_count)?;
            Limit::per_unit(count, unit, Arc::default()).text
        }
        _ => {
            let choices = "`unit` with `requests_per_unit`, `limit`, or `unlimited: true`";
            return Err(Fault::at(written, format!("a rate_limit needs just one of {choices}")));
        }
    };
    Ok(Spanned::new(text, written.referenced, written.defined))
}
