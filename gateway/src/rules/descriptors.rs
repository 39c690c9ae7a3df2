//! The files of envoyproxy/ratelimit: a domain's tree of descriptors, and the way down it.

use super::files::Fault;
use super::pattern::Pattern;
use super::rate_limit::{DescriptorRule, Surroundings, WrittenRateLimit};
use crate::envoy::Entry;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use weir_client::{Addresses, key_for};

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

pub struct Domain {
    /// What the metrics call a limit that a request brings with it.
    pub label: Arc<String>,
    /// The first part of each of its keys.
    prefix: String,
    top: Level,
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
    counting: Counting,
    below: Level,
}

/// What stands in a key for an entry's value.
enum Counting {
    /// The value, which the descriptor names exactly.
    Exact,
    /// Each value that matches has its own count.
    Each,
    /// Under `share_threshold`, the wildcard.
    Shared(String),
}

impl Domain {
    pub fn new(name: &str) -> Self {
        let prefix = key_for("", [name]).split_off(1);
        Self { label: Arc::new(name.into()), prefix, top: Level::default() }
    }

    pub fn add(&mut self, descriptors: Vec<Spanned<WrittenDescriptor>>) -> Result<(), Fault> {
        self.top.add(descriptors, &self.label, &self.prefix)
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
            let value = match &node.counting {
                Counting::Exact => Cow::Borrowed(&entry.value[..]),
                Counting::Each => counted_value(entry),
                Counting::Shared(wildcard) => wildcard.as_bytes().into(),
            };
            parts.extend([entry.key[..].into(), value]);
            (level, rule) = (&node.below, node.rule.as_ref());
        }
        Some((rule?, key_for(&self.prefix, parts)))
    }

    /// The key of a descriptor that brings its own limit. Each unit has a count of its own.
    pub fn key_in_unit(&self, entries: &[Entry], unit: &str) -> String {
        let parts = entries.iter().flat_map(|entry| [entry.key[..].into(), counted_value(entry)]);
        key_for(&self.prefix, parts.chain([unit.as_bytes().into()]))
    }

    /// Such a descriptor has no rule, so the keys of its entries stand for one.
    pub fn reports_mark_for_own_limit(&self, entries: &[Entry]) -> String {
        let keys: Vec<_> = entries.iter().map(|entry| &entry.key[..]).collect();
        reports_mark(&self.prefix, &keys.join(&b'.'))
    }
}

/// No caller's text has a `#` in a key.
fn reports_mark(prefix: &str, rule: &[u8]) -> String {
    key_for(&format!("{prefix}:#reports"), [rule])
}

/// An IPv6 caller counts by its network, since it could take a fresh address for each request.
fn counted_value(entry: &Entry) -> Cow<'_, [u8]> {
    if entry.key == "remote_address"
        && entry.value.contains(&b':')
        && let Some(caller) = Addresses::default().read(&entry.value)
    {
        return caller.network.into_bytes().into();
    }
    entry.value[..].into()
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

    /// `above` is the path to this list, and `prefix` is that of the domain's keys.
    fn add(
        &mut self,
        list: Vec<Spanned<WrittenDescriptor>>,
        above: &str,
        prefix: &str,
    ) -> Result<(), Fault> {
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
            let counting = match is_shared {
                true => Counting::Shared(value),
                false if value.is_empty() || joined.contains('*') => Counting::Each,
                false => Counting::Exact,
            };
            let written = written.value;
            let mut below = Level::default();
            below.add(written.descriptors.unwrap_or_default(), &path, prefix)?;
            let around = Surroundings {
                path: &path,
                reports_mark: reports_mark(prefix, path.as_bytes()),
                is_shadow: written.shadow_mode == Some(true),
                is_quota: written.quota_mode == Some(true),
                metadata: written.metadata.unwrap_or_default(),
            };
            let rule = written.rate_limit.map(|it| DescriptorRule::new(&it, around)).transpose()?;
            self.nodes.push(Node { rule, counting, below });
        }
        Ok(())
    }
}
