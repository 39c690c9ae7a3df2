//! How the shared policies differ from a file, and what a change would do to callers.

use super::fields::{self, Fields};
use super::file::Wanted;
use crate::{limits, text};
use console::style;
use serde_json::{Value, json};
use weir_core::limit::{Limit, PoolKind};
use weir_core::policy::Policy;

pub struct Change {
    pub name: Vec<u8>,
    /// The text that is shared now. It may be no limit, since anything can be written to the hash.
    pub old: Option<Vec<u8>>,
    pub new: Option<Policy>,
}

/// What would make `shared` mean the same as `wanted`, in the order of the names.
pub fn between(shared: &Fields, wanted: &Wanted) -> Vec<Change> {
    let mut others = shared.clone();
    let mut changes = Vec::new();
    for (name, policy) in wanted {
        let name = name.as_str().as_bytes().to_vec();
        let change = Change { old: others.remove(&name), name, new: Some(policy.clone()) };
        if change.old_limit().is_none_or(|old| old.meaning() != policy.limit.meaning()) {
            changes.push(change);
        }
    }
    changes.extend(others.into_iter().map(|(name, old)| Change {
        name,
        old: Some(old),
        new: None,
    }));
    changes.sort_by(|a, b| a.name.cmp(&b.name));
    changes
}

impl Change {
    fn old_limit(&self) -> Option<Limit> {
        fields::policy(&self.name, self.old.as_ref()?).map(|(_, policy)| policy.limit)
    }

    pub fn line(&self) -> String {
        let (name, old) = (text::key(&self.name), self.old.as_deref().map(text::excerpt));
        let line = match (old, self.new.as_ref().map(|new| text::printable(&new.text))) {
            (Some(old), Some(new)) => style(format!("~ {name}: {old} -> {new}")).yellow(),
            (None, Some(new)) => style(format!("+ {name}: {new}")).green(),
            (old, None) => style(format!("- {name}: {}", old.unwrap_or_default())).red(),
        };
        line.to_string()
    }

    pub fn json(&self) -> Value {
        let kind = match (&self.old, &self.new) {
            (None, _) => "add",
            (_, None) => "delete",
            _ => "change",
        };
        json!({
            "name": text::key(&self.name),
            "change": kind,
            "old": self.old.as_ref().map(text::printable),
            "new": self.new.as_ref().map(|new| &new.text),
            "warnings": self.warnings(),
        })
    }

    /// The ways in which it could break the calls that use the name.
    pub fn warnings(&self) -> Vec<String> {
        let (name, old) = (text::key(&self.name), self.old_limit());
        let Some(Policy { text, limit: new }) = &self.new else {
            let warning = format!(
                "without the policy {name}, a call whose limit is just @{name} gets an error, unless its node has that policy too."
            );
            return Vec::from_iter(old.map(|_| warning));
        };
        let was = |kind| old.as_ref().is_some_and(|old| old.pool_kind() == Some(kind));
        let is = |kind| new.pool_kind() == Some(kind);
        let risks = [
            (
                is(PoolKind::Concurrent) && !was(PoolKind::Concurrent),
                "becomes concurrent, so a take without ID and HOLD gets an error, and so does a key that is in use under another rule",
            ),
            (
                was(PoolKind::Concurrent) && !is(PoolKind::Concurrent) && !new.is_off(),
                "stops being concurrent, so a take on a key that has live holds gets an error",
            ),
            (
                is(PoolKind::Total) && !was(PoolKind::Total) && new.is_enforced(),
                "becomes a total, so its keys never refill or expire",
            ),
            (
                new.clauses.iter().any(|clause| !clause.shadow && clause.rule.capacity() == 0),
                "has room for no units, so it refuses every call",
            ),
        ];
        let risks = risks.into_iter().filter(|(applies, _)| *applies);
        let risks = risks.map(|(_, risk)| format!("the policy {name} {risk}."));
        risks.chain(limits::oddities(text)).collect()
    }
}
