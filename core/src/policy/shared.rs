//! The table of shared policies, as this node last had it from the hash or from another node.

use super::{Policy, describe_changes};
use crate::command::arguments::Arguments;
use crate::command::syntax::{KEY, Param, Syntax, one_of, sequence, text};
use crate::limit::Name;
use crate::{Escaped, Quoted, Result, ensure, invalid};
use std::collections::BTreeMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The hash that has them, in database 0.
pub const SHARED_KEY: &[u8] = b"weir:policies";

/// What CL.SHARE asks for: a name, and its policy unless it is to be deleted.
pub struct Share(pub Name, pub Option<Policy>);

impl Share {
    const SET: Param = sequence("set", &[text("name").after("SET"), text("limit")]);
    const ACTION: Param = one_of("action", &[Self::SET, text("name").after("DEL")]);
    pub const SYNTAX: Syntax = Syntax::new(c"cl.share", -4, &[KEY, Self::ACTION])
        .about("Sets or deletes a named limit for every node.")
        .costing("O(N) for N shared policies, once in a transaction");

    pub fn parse(given: &Arguments) -> Result<Self> {
        let key = Quoted(given.keys.first().unwrap_or(&SHARED_KEY));
        ensure!(key.0 == SHARED_KEY, "shared policies live in the key weir:policies, not in {key}");
        let is = |action: &[u8]| given.first().eq_ignore_ascii_case(action);
        match given.rest {
            [_, name, limit] if is(b"SET") => {
                let name = Name::parse(name.trim_ascii())?;
                Ok(Self(name.clone(), Some(Policy::named(&name, limit)?)))
            }
            [_, name] if is(b"DEL") => Ok(Self(Name::parse(name.trim_ascii())?, None)),
            [_, _, _, _, ..] if is(b"SET") => {
                Err(invalid!("a limit is one argument, so put it in quotes"))
            }
            _ => Err(invalid!("usage: {}", given.syntax)),
        }
    }
}

/// Names and limits as the hash has them, not yet checked.
pub type Fields = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Default)]
pub struct Shared {
    pub table: BTreeMap<Name, Policy>,
    /// What was wrong with the source when it was last read.
    pub faults: Vec<String>,
    /// Names with bad text for which this node has no earlier limit. Other nodes may have one.
    never_good: Vec<Name>,
    /// Of the fields that were last applied, so that the same ones are not parsed again.
    applied: Option<u64>,
}

/// The same for the same fields in any order.
fn fingerprint<'a>(fields: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> u64 {
    fields.map(|(name, text)| xxh3_64_with_seed(text, xxh3_64(name))).fold(0, u64::wrapping_add)
}

impl Shared {
    /// Whether the node has had a table yet.
    pub fn is_known(&self) -> bool {
        self.applied.is_some()
    }

    /// Whether these are the fields that it last took in.
    pub fn has_applied(&self, fingerprint: u64) -> bool {
        self.applied == Some(fingerprint)
    }

    /// What this node tells others. A name without a limit has empty text, so they keep their own.
    pub fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let texts = self.table.iter().map(|(name, policy)| (name, policy.text.as_str()));
        let texts = texts.chain(self.never_good.iter().map(|name| (name, "")));
        texts.map(|(name, text)| (name.as_str().as_bytes(), text.as_bytes()))
    }

    pub fn fingerprint(&self) -> u64 {
        fingerprint(self.fields())
    }

    /// Makes `fields` the table, and describes each change. A name whose text is bad keeps its
    /// last good limit.
    pub fn apply(&mut self, fields: &Fields) -> Vec<String> {
        let given = Some(fingerprint(fields.iter().map(|(name, text)| (&name[..], &text[..]))));
        if std::mem::replace(&mut self.applied, given) == given {
            return Vec::new();
        }
        let mut table = BTreeMap::new();
        let mut faults = Vec::new();
        self.never_good.clear();
        for (field, text) in fields {
            let name = Name::parse(field).ok().filter(|name| name.as_str().as_bytes() == field);
            let Some(name) = name else {
                let rule = "a name is 1 to 64 letters, digits and _.:-, without the @";
                faults.push(format!("field {}: {rule}", Escaped(field)));
                continue;
            };
            let unchanged = self.table.get(&name).filter(|old| old.text.as_bytes() == text);
            let policy = (unchanged.cloned().map_or_else(|| Policy::parse(&name, text), Ok))
                .map_err(|error| faults.push(format!("field {name}: {}", error.fault())));
            match policy.ok().or_else(|| self.table.get(&name).cloned()) {
                Some(policy) => _ = table.insert(name, policy),
                None => self.never_good.push(name),
            }
        }
        faults.sort();
        self.faults = faults;
        describe_changes("shared", &std::mem::replace(&mut self.table, table), &self.table)
    }

    /// Follows a change of one field, until the hash is next read as a whole. Returns what it was.
    pub fn set(&mut self, name: Name, policy: Option<Policy>) -> Option<Policy> {
        self.never_good.retain(|other| *other != name);
        self.applied = Some(u64::MAX);
        if let Some(policy) = policy {
            self.table.insert(name, policy)
        } else {
            self.table.remove(&name)
        }
    }

    /// Notes that the source as a whole is unusable. The table stays.
    pub fn reject(&mut self, fault: String) {
        self.faults = vec![fault];
        self.applied = self.applied.map(|_| u64::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(shared: &mut Shared, fields: &[(&str, &str)]) -> bool {
        !shared
            .apply(&fields.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect())
            .is_empty()
    }

    #[test]
    fn a_name_with_bad_text_keeps_its_last_good_limit() {
        let mut shared = Shared::default();
        assert!(apply(&mut shared, &[("a", "1/s"), ("b", "2/s"), ("c", "3/s")]));
        assert!(!apply(&mut shared, &[("c", "3/s"), ("a", "1/s"), ("b", "2/s")]));
        assert!(apply(
            &mut shared,
            &[("a", "oops"), ("b", "5/s;9/m"), ("d", "stock"), ("e f", "1/s")]
        ));
        let kept: Vec<_> = shared.fields().collect();
        assert_eq!(kept, [(&b"a"[..], &b"1/s"[..]), (b"b", b"5/s and 9/m"), (b"d", b"")]);
        assert_eq!(shared.faults.len(), 3);
        assert!(!apply(&mut shared, &[("a", "1/s"), ("b", "5/s and 9/m")]));
        assert!(shared.faults.is_empty());
    }
}
