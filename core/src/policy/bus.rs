//! What the nodes of a cluster tell one another about the shared policies.
//!
//! The primary that has the hash announces its table's fingerprint twice a second. A node with
//! another table asks for it, and replaces its own only on the word of the node that it knows to
//! own the hash's slot.

use super::{Fields, MAX_POLICIES, Shared};
use crate::format::wire::{Reader, Sink};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    Fingerprint(u64),
    Request,
    Table(Fields),
}

impl Message {
    pub fn table_of(shared: &Shared) -> Self {
        Self::Table(shared.fields().map(|(name, text)| (name.to_vec(), text.to_vec())).collect())
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Fingerprint(fingerprint) => _ = out.byte(b'f').fixed(*fingerprint),
            Self::Request => _ = out.byte(b'r'),
            Self::Table(fields) => {
                out.byte(b't');
                for part in fields.iter().flat_map(|(name, text)| [name, text]) {
                    out.varint(part.len() as u64).raw(part);
                }
            }
        }
        out.seal();
        out
    }

    /// `None` for a message of another module or of a newer Weir.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut input = Reader::unseal(bytes)?;
        let message = match input.byte()? {
            b'f' => Self::Fingerprint(input.fixed()?),
            b'r' => Self::Request,
            b't' => {
                let field = || Some((input.counted()?.to_vec(), input.counted()?.to_vec()));
                Self::Table(std::iter::from_fn(field).take(MAX_POLICIES).collect())
            }
            _ => return None,
        };
        input.0.is_empty().then_some(message)
    }
}

/// What has come since the node last looked, by the id of each sender.
#[derive(Default)]
pub struct Inbox {
    pub fingerprints: BTreeMap<String, u64>,
    pub requests: BTreeSet<String>,
    pub tables: BTreeMap<String, Fields>,
}

impl Inbox {
    pub fn receive(&mut self, sender: String, message: Message) {
        /// Only around a failover does more than one node think that it has the hash.
        const MOST_TABLES: usize = 4;
        match message {
            Message::Fingerprint(fingerprint) => _ = self.fingerprints.insert(sender, fingerprint),
            Message::Request => _ = self.requests.insert(sender),
            Message::Table(fields) => {
                self.fingerprints.remove(&sender);
                self.tables.insert(sender, fields);
                if self.tables.len() > MOST_TABLES {
                    self.tables.pop_first();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_comes_back_whole_or_not_at_all() {
        let table = Message::Table(vec![("api".into(), "1/s".into()), ("b".into(), "off".into())]);
        for message in [Message::Fingerprint(7), Message::Request, Message::Table(vec![]), table] {
            let bytes = message.encode();
            assert_eq!(Message::decode(&bytes), Some(message));
            assert!((0..bytes.len()).all(|len| Message::decode(&bytes[..len]).is_none()));
        }
    }
}
