//! A policy, and the table of the node's own.

use crate::limit::{Limit, Name};
use crate::{Result, invalid};
use std::collections::{BTreeMap, BTreeSet};
use xxhash_rust::xxh3::xxh3_64;

pub const MAX_POLICIES: usize = 1_024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// As it was typed, with single spaces and `and` for `;`. Text that parses has no character that could break a
    /// reply, the setting or a config file.
    pub text: String,
    pub limit: Limit,
}

#[derive(Clone, Debug, Default)]
pub struct Policies {
    pub table: BTreeMap<Name, Policy>,
    /// The names that the load arguments set, which a restart sets again.
    pub loaded: BTreeSet<Name>,
}

impl Policies {
    pub fn set(&mut self, name: Name, text: &[u8]) -> Result<()> {
        let policy = Policy::parse(&name, text)
            .map_err(|error| error.about(format_args!("policy {name}")))?;
        if self.table.len() >= MAX_POLICIES && !self.table.contains_key(&name) {
            return Err(invalid!(
                "policy {name}: a node has at most {MAX_POLICIES} policies; delete one first"
            ));
        }
        self.table.insert(name, policy);
        Ok(())
    }
}

/// A line for the log, unless `old` and `new` are the same. `kind` is "shared" or "node".
pub fn describe_change(
    kind: &str,
    name: &Name,
    old: Option<&Policy>,
    new: Option<&Policy>,
) -> Option<String> {
    let [from, to] =
        [old, new].map(|policy| policy.map_or("none".into(), |it| format!("'{}'", it.text)));
    (from != to).then(|| format!("{kind} policy {name} changed from {from} to {to}"))
}

/// [`describe_change`] for each name of two tables.
pub fn describe_changes(
    kind: &str,
    old: &BTreeMap<Name, Policy>,
    new: &BTreeMap<Name, Policy>,
) -> Vec<String> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    names
        .into_iter()
        .filter_map(|name| describe_change(kind, name, old.get(name), new.get(name)))
        .collect()
}

/// Equal on nodes whose policies mean the same. Its 48 bits fit a Prometheus sample exactly.
pub fn digest<'a>(table: impl IntoIterator<Item = (&'a Name, &'a Policy)>) -> u64 {
    let lines =
        table.into_iter().map(|(name, policy)| format!("{name}={};", policy.limit.meaning()));
    xxh3_64(lines.collect::<String>().as_bytes()) >> 16
}

impl Policy {
    pub fn parse(name: &Name, text: &[u8]) -> Result<Self> {
        let named = crate::limit::parse(text)?;
        if let Some(other) = named.name.as_ref().filter(|other| *other != name) {
            return Err(invalid!("its limit can't name another policy, such as @{other}"));
        }
        let limit = named.limit.ok_or_else(|| invalid!("it needs a limit, such as 100/1m"))?;
        if limit.is_stock() {
            return Err(invalid!("a policy can't be stock, which only CL.STOCK sets"));
        }
        let text =
            String::from_utf8_lossy(text).trim_end().trim_end_matches(';').replace(';', " and ");
        let mut words: Vec<&str> =
            text.split_whitespace().skip(named.name.iter().count()).collect();
        words.dedup_by(|one, other| {
            [one, other].iter().all(|word| word.eq_ignore_ascii_case("and"))
        });
        let text = words.join(" ");
        // It has grown if `;` became `and`, and must still be a limit's length.
        crate::limit::parse(text.as_bytes())?;
        Ok(Self { text, limit })
    }
}
