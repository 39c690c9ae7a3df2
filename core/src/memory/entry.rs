//! One key as a [`Memory`](super::Memory) keeps it. There may be millions, so it is packed tightly.

use super::StoredKey;
use crate::key::{Change, Snapshot, StoredValue};
use crate::{Expiry, Result, Time};
use std::collections::BTreeSet;
use std::num::NonZeroU64;

pub struct Entry {
    /// The name, and then the string's value or the sorted set's first member.
    bytes: Box<[u8]>,
    name_length: usize,
    /// A sorted set's other members.
    #[expect(clippy::box_collection, reason = "few keys have any, and a pointer is smaller")]
    members: Option<Box<BTreeSet<Vec<u8>>>>,
    expires_ms: Option<NonZeroU64>,
}

impl Entry {
    /// With nothing in it yet.
    pub fn named(name: &[u8]) -> Self {
        Self { bytes: name.into(), name_length: name.len(), members: None, expires_ms: None }
    }

    pub fn name(&self) -> &[u8] {
        self.bytes.get(..self.name_length).unwrap_or_default()
    }

    fn header(&self) -> &[u8] {
        self.bytes.get(self.name_length..).unwrap_or_default()
    }

    pub fn expires_ms(&self) -> Option<u64> {
        self.expires_ms.map(NonZeroU64::get)
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_ms().is_some_and(|at_ms| at_ms < now.ms())
    }

    pub fn apply(&mut self, change: &Change) {
        match change {
            // Most writes leave the length as it was.
            Change::String { value, expiry: Expiry::AtMs(at_ms) }
                if value.len() == self.header().len() && self.members.is_none() =>
            {
                self.bytes.get_mut(self.name_length..).unwrap_or_default().copy_from_slice(value);
                self.expires_ms = NonZeroU64::new((*at_ms).max(1));
            }
            _ => self.unpack_and_apply(change),
        }
    }

    fn unpack_and_apply(&mut self, change: &Change) {
        let mut key = StoredKey {
            header: Some(self.header().into()),
            members: self.members.take().map(|members| *members).unwrap_or_default(),
            expires_ms: self.expires_ms(),
        };
        key.apply(change);
        self.bytes = [self.name(), &key.header.unwrap_or_default()].concat().into();
        self.members = (!key.members.is_empty()).then(|| key.members.into());
        self.expires_ms = key.expires_ms.and_then(|at_ms| NonZeroU64::new(at_ms.max(1)));
    }
}

/// `None` is a missing key.
impl Snapshot for Option<&Entry> {
    fn value(&self) -> Result<StoredValue<'_>> {
        let Some(entry) = self else { return Ok(StoredValue::Missing) };
        Ok(match &entry.members {
            None => StoredValue::String(entry.header()),
            Some(others) => StoredValue::SortedSet(entry.header().into(), others.len(), &**others),
        })
    }

    fn expires_ms(&self) -> Option<u64> {
        self.and_then(Entry::expires_ms)
    }
}
