//! A replay's chart as an SVG: a panel for each limit, all on the same scales.

use super::Replay;
use super::report::{callers, headline, share, span, time_format};
use super::timeline::{Step, Timeline};
use super::trial::Outcome;
use crate::text;
use jiff::tz::TimeZone;

const WIDTH: f64 = 960.0;
const LEFT: f64 = 90.0;
const RIGHT: f64 = WIDTH - 45.0;
const HEADER_HEIGHT: f64 = 64.0;
/// A panel has two lines of title, the bars, and the times.
const PANEL_HEIGHT: f64 = 215.0;
const BARS_HEIGHT: f64 = 130.0;
const ALLOWED: &str = "#9dbfdd";
const REFUSED: &str = "#d1491f";
const BOLD: &str = r#"font-size="15" font-weight="bold""#;

pub fn svg(replay: &Replay, zone: &TimeZone) -> String {
    let height = HEADER_HEIGHT + PANEL_HEIGHT * replay.outcomes.len() as f64;
    let mut parts = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#222">"##
        ),
        rectangle(0.0, 0.0, WIDTH, height, "white"),
        label(LEFT, 28.0, r#"font-size="18" font-weight="bold""#, &headline(replay)),
        label(LEFT, 47.0, "", &span(replay, zone)),
    ];
    for (x, colour, name) in
        [(RIGHT - 160.0, ALLOWED, "Allowed"), (RIGHT - 70.0, REFUSED, "Refused")]
    {
        parts.extend([rectangle(x, 37.0, 12.0, 12.0, colour), label(x + 18.0, 47.0, "", name)]);
    }
    for (place, outcome) in replay.outcomes.iter().enumerate() {
        let top = HEADER_HEIGHT + PANEL_HEIGHT * place as f64;
        parts.extend(panel(replay, outcome, zone, top));
    }
    parts.join("\n") + "\n</svg>\n"
}

fn panel(replay: &Replay, outcome: &Outcome, zone: &TimeZone, top: f64) -> Vec<String> {
    let (timeline, floor) = (&outcome.timeline, top + 48.0 + BARS_HEIGHT);
    let summary = format!(
        "Refuses {} ({}) from {}",
        text::counted(outcome.refused, "call"),
        share(outcome.refused, replay.calls),
        callers(&outcome.callers_refused)
    );
    let upright = format!(
        r#"text-anchor="middle" transform="translate(20 {}) rotate(-90)""#,
        floor - BARS_HEIGHT / 2.0
    );
    let mut parts = vec![
        label(LEFT, top + 20.0, BOLD, &outcome.text),
        label(LEFT, top + 37.0, "", &summary),
        label(0.0, 0.0, &upright, &format!("Calls {}", timeline.per_step())),
    ];
    let peak = timeline.peak(|step| step.calls);
    let gap = round_gap(peak);
    let height_of = |calls| BARS_HEIGHT * calls as f64 / peak.next_multiple_of(gap) as f64;
    for calls in (0..=peak.div_ceil(gap)).map(|line| line * gap) {
        let y = floor - height_of(calls);
        parts.push(rectangle(LEFT, y, RIGHT - LEFT, 1.0, "#ddd"));
        parts.push(label(LEFT - 6.0, y + 4.0, r#"text-anchor="end""#, &text::count(calls)));
    }
    // The refusals are drawn over the calls from the floor up, where they are easy to compare.
    parts.push(area(timeline, floor, ALLOWED, |step| height_of(step.calls)));
    parts.push(area(timeline, floor, REFUSED, |step| height_of(step.refused)));
    for at_ms in ticks(timeline) {
        let (x, time) = (x_of(timeline, at_ms), text::time(at_ms, zone, time_format(timeline)));
        parts.push(rectangle(x - 0.5, floor, 1.0, 5.0, "#666"));
        parts.push(label(x, floor + 18.0, r#"text-anchor="middle""#, &time));
    }
    parts
}

/// The least of 1, 2, 5, 10, 20 and so on that reaches `peak` in four gaps between grid lines.
fn round_gap(peak: u64) -> u64 {
    let mut gaps = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    gaps.find(|gap| 4 * gap >= peak).unwrap_or(peak)
}

/// Round times along the axis, few enough for their labels to fit.
fn ticks(timeline: &Timeline) -> impl Iterator<Item = u64> {
    let coarse = timeline.shortened_to(9);
    let times = (0..=coarse.steps.len()).map(move |place| coarse.time_ms(place));
    times.filter(|at_ms| (timeline.start_ms..=timeline.end_ms()).contains(at_ms))
}

fn x_of(timeline: &Timeline, at_ms: u64) -> f64 {
    let length_ms = timeline.end_ms() - timeline.start_ms;
    LEFT + (RIGHT - LEFT) * (at_ms - timeline.start_ms) as f64 / length_ms as f64
}

/// The bars as one outline. Any figure above 0 shows.
fn area(timeline: &Timeline, floor: f64, colour: &str, height: impl Fn(&Step) -> f64) -> String {
    let bars = timeline.steps.iter().enumerate().map(|(place, step)| {
        let y = floor - if height(step) > 0.0 { height(step).max(1.0) } else { 0.0 };
        format!("V{y:.1}H{:.1}", x_of(timeline, timeline.time_ms(place + 1)))
    });
    format!(r#"<path fill="{colour}" d="M{LEFT} {floor}{}V{floor}Z"/>"#, bars.collect::<String>())
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width}" height="{height}" fill="{colour}"/>"#)
}

fn label(x: f64, y: f64, attributes: &str, words: &str) -> String {
    let words = text::printable(words).replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{words}</text>"#)
}
