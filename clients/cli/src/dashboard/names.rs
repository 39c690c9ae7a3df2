//! A chart of the last hour for each name.

use crate::chart::{ALLOWED, Bars, REFUSED};
use crate::refusals::{MINUTE_MS, spans};
use crate::text;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use plotters::style::RGBColor;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use weir_client::MinuteOfName;

const SIZE: (u32, u32) = (440, 150);
/// The hour that has ended, and the minute that is under way.
const BARS: usize = 61;
const LABEL_EVERY_MS: u64 = 15 * MINUTE_MS;

/// Picks one outcome's calls out of a minute.
type CallsIn = fn(&MinuteOfName) -> u64;

/// What became of a call, from the floor of a chart up. The page's legend has the same colours.
const OUTCOMES: [(&str, RGBColor, CallsIn); 5] = [
    ("limited", REFUSED, |minute| minute.refusals.limited),
    ("locked out", RGBColor(0x9b, 0x59, 0xd0), |minute| minute.refusals.locked),
    ("suspended", RGBColor(0xe0, 0xa4, 0x1c), |minute| minute.refusals.suspended),
    ("other", RGBColor(0x8a, 0x8a, 0x8a), |minute| minute.refusals.other),
    ("allowed", ALLOWED, |minute| minute.tally.allowed + minute.tally.shadowed),
];

/// One name's hour, with a figure for each minute under each of the outcomes.
pub struct NameChart {
    pub name: String,
    start_ms: u64,
    figures: [[u64; BARS]; OUTCOMES.len()],
}

impl NameChart {
    /// The most refused first, and then the busiest.
    pub fn of_each(minutes: &[MinuteOfName]) -> Vec<Self> {
        let now_ms = Timestamp::now().as_millisecond().cast_unsigned();
        // A server's clock may be ahead of this machine's.
        let last_ms = minutes.iter().map(|minute| minute.began.ms()).fold(now_ms, u64::max);
        let start_ms = (last_ms / MINUTE_MS + 1 - BARS as u64) * MINUTE_MS;
        let mut charts = BTreeMap::new();
        for minute in minutes {
            let Some(after_ms) = minute.began.ms().checked_sub(start_ms) else { continue };
            let chart = charts.entry(&minute.name).or_insert_with(|| Self {
                name: text::printable(&minute.name),
                start_ms,
                figures: [[0; BARS]; OUTCOMES.len()],
            });
            for (figures, (_, _, figure)) in chart.figures.iter_mut().zip(OUTCOMES) {
                figures[(after_ms / MINUTE_MS) as usize] += figure(minute);
            }
        }
        let mut charts: Vec<_> = charts.into_values().collect();
        charts.sort_by_key(|chart| Reverse((chart.refused(), chart.allowed())));
        charts
    }

    fn of_refusals(&self) -> &[[u64; BARS]] {
        &self.figures[..OUTCOMES.len() - 1]
    }

    pub fn allowed(&self) -> u64 {
        self.figures[OUTCOMES.len() - 1].iter().sum()
    }

    pub fn refused(&self) -> u64 {
        self.of_refusals().iter().flatten().sum()
    }

    /// Such as "40 limited and 2 suspended, at 08:01 to 08:04 UTC".
    pub fn about_refusals(&self) -> String {
        let sums = self.of_refusals().iter().map(|figures| figures.iter().sum::<u64>());
        let reasons = sums.zip(OUTCOMES).filter(|(sum, _)| *sum > 0);
        let reasons = reasons.map(|(sum, (reason, ..))| format!("{} {reason}", text::count(sum)));
        let has_any = |place: &usize| self.of_refusals().iter().any(|figures| figures[*place] > 0);
        let minutes = (0..BARS).filter(has_any).map(|place| self.time_ms(place));
        format!("{}, at {}", Vec::from_iter(reasons).join(" and "), spans(minutes))
    }

    fn time_ms(&self, place: usize) -> u64 {
        self.start_ms + place as u64 * MINUTE_MS
    }

    pub fn svg(&self) -> anyhow::Result<String> {
        let layers =
            OUTCOMES.iter().zip(self.figures).map(|((_, colour, _), all)| (*colour, all.into()));
        let round = (0..BARS).filter(|place| self.time_ms(*place).is_multiple_of(LABEL_EVERY_MS));
        let label = |place| (place, text::time(self.time_ms(place), &TimeZone::UTC, "%H:%M"));
        Bars { layers: layers.collect(), labels: round.map(label).collect(), peak: 0 }.svg(SIZE)
    }
}
