//! Decisions counted by name.

use std::collections::BTreeMap;
use weir_core::command::Outcome;
use weir_core::limit::MAX_COUNT;
use weir_core::limit::Name;

const MAX_NAMES: usize = 1_024;
const FIXED_ROWS: [&str; 3] = ["(throttle)", "(counter)", "(other)"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row(pub(super) usize);

impl Row {
    pub const THROTTLE: Self = Self(0);
    pub const COUNTER: Self = Self(1);
    pub const OTHER: Self = Self(2);
}

/// The figures of one row, in the order of [`Tally::FIELDS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([u64; 4]);

impl Tally {
    const FIELDS: [&str; 4] = ["allowed", "refused", "shadowed", "units"];

    /// A figure that outgrows a reply starts again, which Prometheus reads as a restart.
    pub fn fields(self) -> impl ExactSizeIterator<Item = (&'static str, u64)> {
        Self::FIELDS.into_iter().zip(self.0.map(|sum| sum & i64::MAX.unsigned_abs()))
    }

    #[inline]
    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own = own.wrapping_add(more));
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
            let row = Row(self.tallies.len());
            self.tallies.push(Tally::default());
            row
        })
    }

    /// A step of a BIG counter counts as the largest cost, so that later units still show.
    #[inline]
    pub fn count(&mut self, row: Row, outcome: Outcome) {
        if let Some(tally) = self.tallies.get_mut(row.0) {
            tally.add(Tally(match outcome {
                Outcome::Allowed(units) => [1, 0, 0, units.min(MAX_COUNT)],
                Outcome::Refused(_) => [0, 1, 0, 0],
                Outcome::Shadowed { charged, .. } => [0, 0, 1, charged],
            }));
        }
    }

    /// The fixed rows, then the names in order.
    pub fn rows(&self) -> Vec<(String, Tally)> {
        let fixed = FIXED_ROWS.into_iter().zip((0..FIXED_ROWS.len()).map(Row));
        let rows = fixed.chain(self.named.iter().map(|(name, row)| (name.as_str(), *row)));
        rows.filter_map(|(name, row)| Some((name.to_owned(), *self.tallies.get(row.0)?))).collect()
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.tallies.iter().for_each(|tally| total.add(*tally));
        total
    }
}
