//! What this process knows of a key. It is only a guess, which every swap checks.

use crate::{Error, Result};
use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included};

/// The default is a missing key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub form: Form,
    pub expires_ms: Option<u64>,
    /// Those of a sorted set's other members that have been seen. Some may be gone by now.
    pub members: BTreeSet<Vec<u8>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    #[default]
    Missing,
    String(Vec<u8>),
    /// The first member, and how many more there are.
    SortedSet(Vec<u8>, usize),
    /// The name of any other type.
    Other(Vec<u8>),
}

impl Form {
    pub fn is_sorted_set(&self) -> bool {
        matches!(self, Self::SortedSet(..))
    }

    /// As the script spells it: empty, `=value`, `*count first` or `#type`.
    pub fn spelled(&self) -> Vec<u8> {
        match self {
            Self::Missing => Vec::new(),
            Self::String(value) => [b"=", &value[..]].concat(),
            Self::SortedSet(first, others) => {
                [format!("*{} ", others + 1).as_bytes(), first].concat()
            }
            Self::Other(kind) => [b"#", &kind[..]].concat(),
        }
    }

    pub fn read(spelled: &[u8]) -> Result<Self> {
        let sorted_set = |rest: &[u8]| {
            let mut parts = rest.splitn(2, |byte| *byte == b' ');
            let count: usize = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
            Some(Self::SortedSet(parts.next()?.to_vec(), count.checked_sub(1)?))
        };
        match spelled {
            [] => Ok(Self::Missing),
            [b'=', value @ ..] => Ok(Self::String(value.to_vec())),
            [b'*', rest @ ..] => sorted_set(rest)
                .ok_or_else(|| Error::UnexpectedReply("it has no size for a sorted set".into())),
            [_, kind @ ..] => Ok(Self::Other(kind.to_vec())),
        }
    }
}

/// A look into a sorted set, at the members from `start` to before `end`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
    pub is_backward: bool,
}

impl Probe {
    /// How many members to fetch for a look that went `depth` deep and was wrong. The next try may
    /// go deeper, and so may the calls after it.
    pub fn read_ahead(depth: usize) -> usize {
        4 * depth + 64
    }

    /// Orders `members`, which must be those of this probe's range, as the probe meets them.
    pub fn in_order<'a, T: 'a>(
        &self,
        members: impl DoubleEndedIterator<Item = T> + 'a,
    ) -> Box<dyn Iterator<Item = T> + 'a> {
        if self.is_backward { Box::new(members.rev()) } else { Box::new(members) }
    }

    pub fn bounds(&self) -> (std::ops::Bound<&[u8]>, std::ops::Bound<&[u8]>) {
        (Included(&self.start), Excluded(&self.end))
    }
}

impl Content {
    /// The known members that `probe` meets.
    pub fn met_by<'a>(&'a self, probe: &Probe) -> Box<dyn Iterator<Item = &'a Vec<u8>> + 'a> {
        probe.in_order(self.members.range::<[u8], _>(probe.bounds()))
    }

    /// Takes in the members that the server `found` for `probe`, when it was asked for `asked`.
    pub fn learn(&mut self, probe: &Probe, asked: usize, found: &[Vec<u8>]) {
        let last = found.last().filter(|_| found.len() == asked);
        let is_covered = |member: &&Vec<u8>| {
            last.is_none_or(
                |last| if probe.is_backward { *member >= last } else { *member <= last },
            )
        };
        let outdated: Vec<_> = self.met_by(probe).take_while(is_covered).cloned().collect();
        outdated.iter().for_each(|member| _ = self.members.remove(member));
        self.members.extend(found.iter().cloned());
    }
}
