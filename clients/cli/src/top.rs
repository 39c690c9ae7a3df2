//! `weir-cli top`.

use crate::stats::{self, Tallies};
use crate::survey::{self, Survey};
use crate::text::{self, seconds};
use console::Alignment::{Left, Right};
use console::{Term, style, truncate_str};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::time::{Duration, Instant};
use weir_client::{Error, Node, Tally, TopBy, Weir};

#[derive(clap::Args)]
pub struct Options {
    /// The time between two looks
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    interval: Duration,
    /// The most rows in each table
    #[arg(long, short = 'n', default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100))]
    count: u32,
}

type Ranking = Vec<(Vec<u8>, u64)>;

/// What one node says at one time.
struct Sample {
    taken: Instant,
    tallies: Tallies,
    most_refused: Ranking,
    heaviest: Ranking,
}

/// The last sample of each node, by its address.
type Samples = HashMap<String, Sample>;

/// On a terminal it redraws until it is interrupted, and it changes no mode that would have to be
/// restored then. Elsewhere it prints one view.
pub async fn run(
    weir: &Weir,
    mut nodes: Vec<Node>,
    options: &Options,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let (terminal, count) = (Term::stdout(), options.count as usize);
    let sample = async |node: &Node| Sample::of(node, options.count).await;
    let first = Survey::of(&nodes, sample).await;
    if first.answers.is_empty() {
        return first.report_gaps();
    }
    let mut earlier = by_address(first);
    loop {
        tokio::time::sleep(options.interval).await;
        let survey = Survey::of(&nodes, sample).await;
        if !terminal.is_term() {
            survey.report_gaps()?;
            return Ok(writeln!(out, "{}", view(&nodes, &survey, &earlier, count).join("\n"))?);
        }
        let (height, width) = terminal.size();
        // Three tables share what their headings and the lines above them leave.
        let room = usize::from(height).saturating_sub(8 + survey.failures.len()) / 3;
        let mut lines = view(&nodes, &survey, &earlier, count.min(room).max(1));
        lines.splice(1..1, survey.gaps().map(|gap| style(gap).red().to_string()));
        let lines: Vec<_> =
            lines.iter().map(|line| truncate_str(line, width.into(), "…")).collect();
        terminal.clear_screen()?;
        terminal.write_line(&lines.join("\n"))?;
        earlier = by_address(survey);
        // While no node can list the others, the last list serves, and shows which are down.
        nodes = weir.nodes().await.unwrap_or(nodes);
    }
}

impl Sample {
    async fn of(node: &Node, count: u32) -> Result<Self, Error> {
        Ok(Self {
            tallies: node.stats().await?,
            taken: Instant::now(),
            most_refused: node.top(count, TopBy::Refusals).await?,
            heaviest: node.top(count, TopBy::Units).await?,
        })
    }

    /// Each name's figures for an hour at the present pace, so that a slow one isn't rounded to 0.
    fn hourly_since(&self, earlier: &Self) -> impl Iterator<Item = (String, Tally)> {
        let scale = Duration::from_secs(3_600).div_duration_f64(self.taken - earlier.taken);
        self.tallies.iter().map(move |(name, tally)| {
            let before = earlier.tallies.get(name).copied().unwrap_or_default();
            // A figure that fell was reset, and has counted from 0 since.
            let growth = stats::combine(tally, &before, |now, before| {
                now.checked_sub(before).unwrap_or(now)
            });
            let [allowed, refused, shadowed, units] =
                stats::figures(&growth).map(|figure| (figure as f64 * scale) as u64);
            (name.clone(), Tally { allowed, refused, shadowed, units })
        })
    }
}

fn by_address(survey: Survey<Sample>) -> Samples {
    survey.answers.into_iter().map(|(node, sample)| (node.address().to_owned(), sample)).collect()
}

fn view(nodes: &[Node], survey: &Survey<Sample>, earlier: &Samples, count: usize) -> Vec<String> {
    let pairs =
        survey.answers.iter().filter_map(|(node, now)| Some((now, earlier.get(node.address())?)));
    let rates = stats::sum(pairs.flat_map(|(now, earlier)| now.hourly_since(earlier)));
    let decisions =
        |tally: &Tally| tally.allowed.saturating_add(tally.refused).saturating_add(tally.shadowed);
    let total = per_second(rates.values().map(decisions).fold(0, u64::saturating_add));
    let mut rates: Vec<_> = rates.into_iter().collect();
    // The rows that every node has, such as "(counter)", are of no interest while they are idle.
    rates.retain(|(name, tally)| decisions(tally) > 0 || !name.starts_with('('));
    rates.sort_by_key(|(_, tally)| Reverse(decisions(tally)));
    let rows = rates.iter().take(count).map(|(name, tally)| {
        let [allowed, refused, shadowed, units] = stats::figures(tally).map(per_second);
        [text::printable(name), allowed, refused, shadowed, units]
    });
    let columns = [
        ("NAME", Left),
        ("ALLOWED/S", Right),
        ("REFUSED/S", Right),
        ("SHADOWED/S", Right),
        ("UNITS/S", Right),
    ];
    let samples = || survey.answers.iter().map(|(_, sample)| sample);
    let parts = [
        vec![format!("Weir on {}: {total} decisions a second", survey::census(nodes))],
        text::table(columns, &rows.collect::<Vec<_>>()),
        ranking(
            ["REFUSALS", "MOST REFUSED KEYS"],
            samples().map(|sample| &sample.most_refused),
            count,
        ),
        ranking(["UNITS", "HEAVIEST KEYS"], samples().map(|sample| &sample.heaviest), count),
    ];
    parts.join(&String::new())
}

fn per_second(hourly: u64) -> String {
    match hourly {
        1..36_000 => format!("{:.1}", hourly as f64 / 3_600.0),
        _ => text::count(hourly / 3_600),
    }
}

/// A key that has moved, or whose node failed over, has figures on two nodes.
fn ranking<'a>(
    [figure, title]: [&str; 2],
    rankings: impl Iterator<Item = &'a Ranking>,
    count: usize,
) -> Vec<String> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (key, figure) in rankings.flatten() {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(*figure);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, sum)| Reverse(*sum));
    let rows = sums.into_iter().take(count).map(|(key, sum)| [text::count(sum), text::key(key)]);
    text::table([(&*format!("{figure:>11}"), Right), (title, Left)], &rows.collect::<Vec<_>>())
}
