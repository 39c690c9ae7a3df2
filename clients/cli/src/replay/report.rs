//! A replay's outcome, for a terminal and as JSON.

use super::Replay;
use super::callers::Distinct;
use super::timeline::{Step, Timeline};
use super::trial::Outcome;
use crate::text;
use console::Alignment::{Left, Right};
use console::{Term, style};
use jiff::tz::TimeZone;
use serde_json::json;

const CHART_ROWS: usize = 3;

pub fn json(replay: &Replay) -> String {
    text::json_list(replay.outcomes.iter().map(|outcome| {
        let hardest_hit = outcome.hardest_hit.iter();
        let hardest_hit = hardest_hit.map(|(key, count)| text::with_key(key, json!({ "refused": count })));
        let timeline = &outcome.timeline;
        let steps = timeline.steps.iter().enumerate().map(|(place, step)| {
            json!({ "at_ms": timeline.time_ms(place), "calls": step.calls, "refused": step.refused })
        });
        json!({
            "limit": outcome.text,
            "calls": replay.calls,
            "allowed": replay.calls - outcome.refused,
            "refused": outcome.refused,
            "shadowed": outcome.shadowed,
            "callers": replay.callers.count(),
            "callers_refused": outcome.callers_refused.count(),
            "callers_are_exact": replay.callers.is_exact(),
            "hardest_hit": hardest_hit.collect::<Vec<_>>(),
            "step_ms": timeline.step_ms,
            "timeline": steps.collect::<Vec<_>>(),
            "unreadable_lines": replay.unreadable_lines,
        })
    }))
}

pub fn view(replay: &Replay, zone: &TimeZone) -> String {
    let width = Term::stdout().size_checked().map_or(80, |(_, width)| width.into());
    let parts = [
        vec![headline(replay), span(replay, zone)],
        totals(replay),
        hardest_hit(&replay.outcomes, width),
        charts(&replay.outcomes, zone, width),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|lines| !lines.is_empty()).collect();
    parts.join(&String::new()).join("\n")
}

/// Such as "1,200 calls from 40 callers".
pub fn headline(replay: &Replay) -> String {
    format!("{} from {}", text::counted(replay.calls, "call"), callers(&replay.callers))
}

pub fn span(replay: &Replay, zone: &TimeZone) -> String {
    let [first, last] = [replay.first, replay.last].map(|at| text::instant(at.ms(), zone));
    format!("{first} to {last}")
}

pub fn callers(callers: &Distinct) -> String {
    let about = if callers.is_exact() { "" } else { "about " };
    format!("{about}{}", text::counted(callers.count(), "caller"))
}

/// Only none is 0%, and only all is 100%.
pub fn share(part: u64, whole: u64) -> String {
    match part as f64 * 100.0 / whole as f64 {
        _ if part == 0 => "0%".into(),
        _ if part >= whole => "100%".into(),
        ..0.1 => "<0.1%".into(),
        percent => format!("{:.1}%", percent.min(99.9)),
    }
}

fn totals(replay: &Replay) -> Vec<String> {
    let mut columns = vec![
        ("LIMIT", Left),
        ("REFUSED", Right),
        ("OF CALLS", Right),
        ("CALLERS REFUSED", Right),
        ("OF CALLERS", Right),
    ];
    if replay.outcomes.iter().any(|outcome| outcome.shadowed > 0) {
        columns.push(("SHADOWED", Right));
    }
    let rows = replay.outcomes.iter().map(|outcome| {
        let callers = outcome.callers_refused.count();
        let about = if outcome.callers_refused.is_exact() { "" } else { "~" };
        [
            text::printable(&outcome.text),
            text::count(outcome.refused),
            share(outcome.refused, replay.calls),
            format!("{about}{}", text::count(callers)),
            share(callers, replay.callers.count()),
            text::count(outcome.shadowed),
        ]
    });
    text::table(columns, &rows.collect::<Vec<_>>())
}

/// A list for each limit, with as many side by side as fit in `width`.
fn hardest_hit(outcomes: &[Outcome], width: usize) -> Vec<String> {
    let lists = outcomes.iter().filter(|outcome| outcome.refused > 0).map(|outcome| {
        let rows = outcome.hardest_hit.iter();
        let rows: Vec<_> = rows.map(|(key, count)| [text::count(*count), text::key(key)]).collect();
        let mut lines = text::table([("REFUSED", Right), ("HIT HARDEST", Left)], &rows);
        lines.insert(0, style(text::printable(&outcome.text)).bold().to_string());
        lines
    });
    text::side_by_side(lists, width)
}

/// The calls, and below them each limit's refusals. The refusals share one scale.
fn charts(outcomes: &[Outcome], zone: &TimeZone, width: usize) -> Vec<String> {
    let label_width = text::count(outcomes[0].timeline.steps.iter().map(|it| it.calls).sum()).len();
    let room = width.saturating_sub(label_width + 2).clamp(20, 160);
    let timelines: Vec<_> = outcomes.iter().map(|one| one.timeline.shortened_to(room)).collect();
    let (first, per_step) = (&timelines[0], timelines[0].per_step());
    let bar_width = room / first.steps.len();
    let mut lines = Vec::new();
    let mut draw = |title: String, timeline: &Timeline, figure: fn(&Step) -> u64, top: u64| {
        lines.push(style(title).bold().to_string());
        for row in (0..CHART_ROWS).rev() {
            let bars = timeline.steps.iter().map(|step| block(figure(step), top, row));
            let bars: String = bars.flat_map(|bar| std::iter::repeat_n(bar, bar_width)).collect();
            let label = if row == CHART_ROWS - 1 { text::count(top) } else { String::new() };
            lines.push(format!("{label:>label_width$} │{}", bars.trim_end()));
        }
    };
    draw(format!("Calls {per_step}"), first, |step| step.calls, first.peak(|step| step.calls));
    let top = timelines.iter().map(|one| one.peak(|step| step.refused)).max().unwrap_or(0);
    for (outcome, timeline) in outcomes.iter().zip(&timelines).filter(|(it, _)| it.refused > 0) {
        let title = format!("Refused {per_step} by {}", text::printable(&outcome.text));
        draw(title, timeline, |step| step.refused, top);
    }
    let chart_width = bar_width * first.steps.len();
    let ends = [first.start_ms, first.end_ms()];
    let [start, end] = ends.map(|at_ms| text::time(at_ms, zone, time_format(first)));
    let rest = chart_width.saturating_sub(start.len() + 1);
    lines.push(format!("{:label_width$} └{}", "", "─".repeat(chart_width)));
    lines.push(format!("{:label_width$}  {start} {end:>rest$}", ""));
    lines
}

/// The part of a bar that is in `row`, counted from the bottom. Any figure above 0 shows.
fn block(figure: u64, top: u64, row: usize) -> char {
    const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let eighths = (figure * 8 * CHART_ROWS as u64).div_ceil(top) as usize;
    EIGHTHS[eighths.saturating_sub(8 * row).min(8)]
}

/// How the axis of `timeline` writes a time.
pub fn time_format(timeline: &Timeline) -> &'static str {
    match (timeline.end_ms() - timeline.start_ms) / 60_000 {
        ..10 => "%H:%M:%S",
        10..720 => "%H:%M",
        720..14_400 => "%b %-d %H:%M",
        _ => "%Y-%m-%d",
    }
}
