//! One key's bytes and expiry, outside any server.

use crate::format::TAG;
use crate::key::{Change, Snapshot, StoredValue};
use crate::{Expiry, Result, Time};
use std::collections::BTreeSet;

/// A copy of one key. The default is a missing key, and a reference to one is a [`Snapshot`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredKey {
    /// A string's value, or a sorted set's first member.
    pub header: Option<Vec<u8>>,
    /// A sorted set's other members.
    pub members: BTreeSet<Vec<u8>>,
    pub expires_ms: Option<u64>,
}

impl Snapshot for &StoredKey {
    fn value(&self) -> Result<StoredValue<'_>> {
        Ok(match (&self.header, self.members.len()) {
            (None, _) => StoredValue::Missing,
            (Some(header), 0) => StoredValue::String(header),
            (Some(header), others) => StoredValue::SortedSet(header.clone(), others, &self.members),
        })
    }

    fn expires_ms(&self) -> Option<u64> {
        self.expires_ms
    }
}

impl StoredKey {
    pub fn apply(&mut self, change: &Change) {
        let expiry = match change {
            Change::Delete => return *self = Self::default(),
            Change::String { value, expiry } => {
                self.members.clear();
                value.clone_into(self.header.get_or_insert_default());
                expiry
            }
            Change::Members { edits, expiry } => {
                let (header, members) = edits
                    .add
                    .iter()
                    .cloned()
                    .partition::<Vec<_>, _>(|member| member.starts_with(TAG));
                self.header = header.into_iter().next().or(self.header.take());
                self.members.extend(members);
                edits.remove.iter().for_each(|member| _ = self.members.remove(member));
                expiry
            }
        };
        match expiry {
            Expiry::Keep => {}
            Expiry::AtMs(at_ms) => self.expires_ms = Some(*at_ms),
            Expiry::Never => self.expires_ms = None,
        }
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_ms.is_some_and(|at_ms| at_ms < now.ms())
    }
}
