//! The files of envoyproxy/ratelimit: a domain's tree of descriptors, and the way down it.

use super::files::Fault;
use super::limit::Limit;
use super::pattern::Pattern;
use crate::envoy::Entry;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::rate_limit::Unit;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;
use std::collections::HashMap;
use std::sync::Arc;
use weir_client::key_for;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenDescriptor {
    key: String,
    value: Option<String>,
    rate_limit: Option<Spanned<WrittenRateLimit>>,
    descriptors: Option<Vec<Spanned<WrittenDescriptor>>>,
    shadow_mode: Option<bool>,
    quota_mode: Option<bool>,
    share_threshold: Option<bool>,
    metadata: Option<Map<String, Value>>,
    // These two put callers' values into the names of metrics, which the gateway never does.
    #[serde(rename = "detailed_metric")]
    _detailed_metric: Option<IgnoredAny>,
    #[serde(rename = "value_to_metric")]
    _value_to_metric: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRateLimit {
    name: Option<String>,
    unit: Option<Spanned<String>>,
    /// As text, since templates often put a number in quotes.
    requests_per_unit: Option<Spanned<String>>,
    limit: Option<Spanned<String>>,
    unlimited: Option<bool>,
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

pub struct Domain {
    /// What the metrics call a limit that a request brings with it.
    pub label: Arc<String>,
    /// The first part of each of its keys.
    prefix: String,
    top: Level,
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
}

/// The descriptors of one list. As in envoyproxy/ratelimit, each is known as `key_value`, or as
/// `key` if it has no value.
#[derive(Default)]
struct Level {
    nodes: Vec<Node>,
    positions: HashMap<Vec<u8>, usize>,
    wildcards: Vec<(Pattern, usize)>,
}

struct Node {
    rule: Option<DescriptorRule>,
    /// Under `share_threshold`, what stands in the key for every value that matches.
    shared_value: Option<String>,
    below: Level,
}

impl Domain {
    pub fn new(name: &str) -> Self {
        let prefix = key_for("", [name]).split_off(1);
        Self { label: Arc::new(name.into()), prefix, top: Level::default() }
    }

    pub fn add(&mut self, descriptors: Vec<Spanned<WrittenDescriptor>>) -> Result<(), Fault> {
        self.top.add(descriptors, &self.label)
    }

    pub fn rules(&self) -> Vec<&DescriptorRule> {
        self.top.rules()
    }

    /// The rule at the end of the way that `entries` take, and the key to count them under.
    pub fn find(&self, entries: &[Entry]) -> Option<(&DescriptorRule, String)> {
        let (mut level, mut rule) = (&self.top, None);
        let mut parts = Vec::with_capacity(2 * entries.len());
        for entry in entries {
            let node = level.find(entry)?;
            let value = node.shared_value.as_ref().map_or(&entry.value[..], String::as_bytes);
            parts.extend([&entry.key[..], value]);
            (level, rule) = (&node.below, node.rule.as_ref());
        }
        Some((rule?, key_for(&self.prefix, parts)))
    }

    /// The key of a descriptor that brings its own limit. Each unit has a count of its own.
    pub fn key_in_unit(&self, entries: &[Entry], unit: &str) -> String {
        let parts = entries.iter().flat_map(|entry| [&entry.key[..], &entry.value[..]]);
        key_for(&self.prefix, parts.chain([unit.as_bytes()]))
    }
}

impl Level {
    /// The exact value comes first, then the first wildcard that matches, then the key alone.
    fn find(&self, entry: &Entry) -> Option<&Node> {
        let joined = [&entry.key[..], b"_", &entry.value[..]].concat();
        let by_wildcard = || self.wildcards.iter().find(|(pattern, _)| pattern.matches(&joined));
        let position = (self.positions.get(&joined))
            .or_else(|| by_wildcard().map(|(_, position)| position))
            .or_else(|| self.positions.get(&entry.key[..]))?;
        Some(&self.nodes[*position])
    }

    fn rules(&self) -> Vec<&DescriptorRule> {
        self.nodes.iter().flat_map(|node| node.rule.iter().chain(node.below.rules())).collect()
    }

    fn add(&mut self, list: Vec<Spanned<WrittenDescriptor>>, above: &str) -> Result<(), Fault> {
        for mut written in list {
            let value = written.value.value.take().unwrap_or_default();
            let joined = match (&written.value.key[..], &value[..]) {
                ("", _) => return Err(Fault::at(&written, "the descriptor's key is empty")),
                (key, "") => key.to_owned(),
                (key, value) => format!("{key}_{value}"),
            };
            let (path, position) = (format!("{above}.{joined}"), self.nodes.len());
            if self.positions.insert(joined.clone().into(), position).is_some() {
                return Err(Fault::at(&written, format!("the descriptor {path:?} is there twice")));
            }
            let is_shared = written.value.share_threshold == Some(true);
            if joined.contains('*') {
                self.wildcards.push((Pattern::new(&joined), position));
            } else if is_shared {
                return Err(Fault::at(&written, "`share_threshold` needs a value with a `*`"));
            }
            let mut below = Level::default();
            below.add(written.value.descriptors.take().unwrap_or_default(), &path)?;
            let rule = DescriptorRule::new(written.value, &path)?;
            self.nodes.push(Node { rule, shared_value: is_shared.then_some(value), below });
        }
        Ok(())
    }
}

impl DescriptorRule {
    fn new(descriptor: WrittenDescriptor, path: &str) -> Result<Option<Self>, Fault> {
        let Some(written) = descriptor.rate_limit else { return Ok(None) };
        let name = written.value.name.clone().unwrap_or_default();
        let mut replaces = Vec::new();
        for replaced in written.value.replaces.iter().flatten() {
            if replaced.value.name.is_empty() || replaced.value.name == name {
                return Err(Fault::at(replaced, "`replaces` needs the name of another rule"));
            }
            replaces.push(replaced.value.name.clone());
        }
        let (text, label) = (limit_text(&written)?, if name.is_empty() { path } else { &name });
        let limit = Limit::parse(&text.value, &name, label, descriptor.shadow_mode == Some(true));
        Ok(Some(Self {
            limit: limit.map_err(|fault| Fault::at(&text, fault))?,
            name,
            is_unlimited: written.value.unlimited == Some(true),
            is_quota: descriptor.quota_mode == Some(true),
            replaces,
            metadata: descriptor.metadata.unwrap_or_default(),
        }))
    }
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
