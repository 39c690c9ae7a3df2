//! Decisions counted by name.

use std::collections::BTreeMap;
use std::num::Wrapping;
use std::ops::{Add, Sub};
use weir_core::limit::{MAX_COUNT, Name};
use weir_core::{Reason, command::Outcome};

const MAX_NAMES: usize = 1_024;
const FIXED_ROWS: [&str; 3] = ["(throttle)", "(counter)", "(other)"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row(pub(super) usize);

impl Row {
    pub const THROTTLE: Self = Self(0);
    pub const COUNTER: Self = Self(1);
    pub const OTHER: Self = Self(2);
}

/// The figures of one row. One that outgrows a reply starts again, which Prometheus reads as a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    allowed: Wrapping<u64>,
    shadowed: Wrapping<u64>,
    units: Wrapping<u64>,
    /// In the order of [`Tally::refusals`].
    refused: [Wrapping<u64>; 4],
}

type Figure = Wrapping<u64>;
type Fields = [(&'static str, u64); 4];

fn shown(figure: Wrapping<u64>) -> u64 {
    figure.0 & i64::MAX.unsigned_abs()
}

impl Tally {
    pub fn calls(&self) -> u64 {
        shown([self.allowed, self.shadowed].iter().chain(&self.refused).sum())
    }

    pub fn plus(self, other: Self) -> Self {
        self.combined(other, Add::add)
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combined(earlier, Sub::sub)
    }

    fn combined(self, other: Self, combine: fn(Figure, Figure) -> Figure) -> Self {
        let mut refused = self.refused;
        refused.iter_mut().zip(other.refused).for_each(|(own, other)| *own = combine(*own, other));
        Self {
            allowed: combine(self.allowed, other.allowed),
            shadowed: combine(self.shadowed, other.shadowed),
            units: combine(self.units, other.units),
            refused,
        }
    }

    pub fn fields(&self) -> Fields {
        let all = [self.allowed, self.refused.iter().sum(), self.shadowed, self.units];
        let [allowed, refused, shadowed, units] = all.map(shown);
        [("allowed", allowed), ("refused", refused), ("shadowed", shadowed), ("units", units)]
    }

    pub fn refusals(&self) -> Fields {
        let [limited, locked, suspended, other] = self.refused.map(shown);
        [("limited", limited), ("locked", locked), ("suspended", suspended), ("other", other)]
    }
}

pub struct Tallies {
    tallies: Vec<Tally>,
    named: BTreeMap<Name, Row>,
}

impl Default for Tallies {
    fn default() -> Self {
        Self { tallies: vec![Tally::default(); FIXED_ROWS.len()], named: BTreeMap::new() }
    }
}

impl Tallies {
    /// Names past the first 1,024 share the row of limits that have none.
    #[cold]
    pub fn row(&mut self, name: Option<Name>) -> Row {
        let Some(name) = name else { return Row::OTHER };
        if self.named.len() >= MAX_NAMES {
            return self.named.get(&name).copied().unwrap_or(Row::OTHER);
        }
        *self.named.entry(name).or_insert_with(|| {
            self.tallies.push(Tally::default());
            Row(self.tallies.len().saturating_sub(1))
        })
    }

    /// A step of a BIG counter counts as the largest cost, so that later units still show.
    pub fn count(&mut self, row: Row, outcome: Outcome) {
        let Some(tally) = self.tallies.get_mut(row.0) else { return };
        let [limited, locked, suspended, other] = &mut tally.refused;
        let (calls, units) = match outcome {
            Outcome::Allowed(units) => (&mut tally.allowed, units.min(MAX_COUNT)),
            Outcome::Shadowed { charged, .. } => (&mut tally.shadowed, charged),
            Outcome::Refused(Reason::Limited) => (limited, 0),
            Outcome::Refused(Reason::Locked) => (locked, 0),
            Outcome::Refused(Reason::Suspended) => (suspended, 0),
            Outcome::Refused(_) => (other, 0),
        };
        *calls += 1;
        tally.units += units;
    }

    /// The fixed rows, then the names in order.
    pub fn names(&self) -> impl Iterator<Item = (&str, Row)> {
        let fixed = FIXED_ROWS.into_iter().zip((0..FIXED_ROWS.len()).map(Row));
        fixed.chain(self.named.iter().map(|(name, row)| (name.as_str(), *row)))
    }

    pub fn rows(&self) -> Vec<(String, Tally)> {
        let with_tally =
            |(name, row): (&str, Row)| Some((name.to_owned(), *self.tallies.get(row.0)?));
        self.names().filter_map(with_tally).collect()
    }

    pub fn by_row(&self) -> impl Iterator<Item = (Row, Tally)> {
        (0..).map(Row).zip(self.tallies.iter().copied())
    }

    pub fn total(&self) -> Fields {
        self.tallies.iter().copied().fold(Tally::default(), Tally::plus).fields()
    }
}
