//! A replay's chart as an SVG: a panel for each limit, all on the same scales.

use super::Replay;
use super::report::{callers, headline, share, span, time_format};
use super::timeline::Timeline;
use super::trial::Outcome;
use crate::chart::{ALLOWED, Area, Bars, REFUSED};
use crate::text;
use jiff::tz::TimeZone;
use plotters::prelude::*;

const WIDTH: u32 = 960;
const MARGIN: i32 = 30;
/// Of the two lines above the panels, and of those above each panel's bars.
const TITLE_HEIGHT: u32 = 56;
const PANEL_HEIGHT: u32 = 215;

pub fn svg(replay: &Replay, zone: &TimeZone) -> anyhow::Result<String> {
    let height = TITLE_HEIGHT + PANEL_HEIGHT * replay.outcomes.len() as u32;
    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
    page.fill(&WHITE)?;
    let panels = below_title(&page, &headline(replay), &span(replay, zone))?;
    for (x, colour, name) in [(760, ALLOWED, "Allowed"), (860, REFUSED, "Refused")] {
        page.draw(&Rectangle::new([(x, 36), (x + 12, 48)], colour.filled()))?;
        page.draw_text(name, &("sans-serif", 15).into(), (x + 18, 37))?;
    }
    for (panel, outcome) in
        panels.split_evenly((replay.outcomes.len(), 1)).iter().zip(&replay.outcomes)
    {
        let summary = format!(
            "Refuses {} ({}) from {}. The bars are calls {}.",
            text::counted(outcome.refused, "call"),
            share(outcome.refused, replay.calls),
            callers(&outcome.callers_refused),
            outcome.timeline.per_step(),
        );
        bars(outcome, zone).draw(&below_title(panel, &outcome.text, &summary)?)?;
    }
    page.present()?;
    drop((panels, page));
    Ok(svg)
}

/// Writes two lines at the top of `area`, and returns the rest of it.
fn below_title<'a>(area: &Area<'a>, title: &str, subtitle: &str) -> anyhow::Result<Area<'a>> {
    let bold = ("sans-serif", 20, FontStyle::Bold).into();
    area.draw_text(&text::printable(title), &bold, (MARGIN, 14))?;
    area.draw_text(&text::printable(subtitle), &("sans-serif", 15).into(), (MARGIN, 37))?;
    Ok(area.split_vertically(TITLE_HEIGHT).1)
}

fn bars(Outcome { timeline, .. }: &Outcome, zone: &TimeZone) -> Bars {
    let refused = timeline.steps.iter().map(|step| step.refused);
    let allowed = timeline.steps.iter().map(|step| step.calls - step.refused);
    let label = |at_ms| {
        let place = (at_ms - timeline.start_ms) / timeline.step_ms;
        (place as usize, text::time(at_ms, zone, time_format(timeline)))
    };
    Bars {
        // The refusals stand on the floor, where they are easy to compare.
        layers: vec![(REFUSED, refused.collect()), (ALLOWED, allowed.collect())],
        labels: round_times(timeline).map(label).collect(),
        peak: timeline.peak(|step| step.calls),
    }
}

/// Few enough for their labels to fit.
fn round_times(timeline: &Timeline) -> impl Iterator<Item = u64> {
    let coarse = timeline.shortened_to(9);
    let times = (0..=coarse.steps.len()).map(move |place| coarse.time_ms(place));
    times.filter(|at_ms| (timeline.start_ms..=timeline.end_ms()).contains(at_ms))
}
