//! `weir-cli replay`: what limits would have done to the traffic in a log.
//!
//! `log` reads the calls and `order` sorts them by time. Each limit is a `trial`, which decides them
//! with Weir's core. `report` and `plot` show the outcome. No step keeps the whole log.

mod callers;
mod log;
mod order;
mod plot;
mod precision;
mod report;
mod timeline;
mod trial;

use crate::text;
use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::tz::TimeZone;
use log::{Log, Names};
use order::Sorter;
use precision::Precision;
use smallvec::SmallVec;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use trial::{Outcome, Trial};
use weir_core::Time;

#[derive(clap::Args)]
pub struct Options {
    /// An access log of nginx or Apache, CSV with a header, or JSON lines; - is standard input
    file: PathBuf,
    /// A limit to try, such as '100/m'. Repeat it to compare several.
    #[arg(long = "limit", value_name = "TEXT", required = true)]
    limits: Vec<String>,
    /// The field with each call's time [default: time, timestamp, @timestamp or ts]
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// The field that says who called [default: key]
    // This takes the place of the option for a private key, and so must have its name and type.
    #[arg(long, value_name = "FIELD")]
    key: Option<OsString>,
    /// The field with each call's cost. Without it, every call costs 1.
    #[arg(long, value_name = "FIELD")]
    cost: Option<String>,
    /// The zone of the times that name none, and of the chart, such as Europe/Paris
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = TimeZone::get)]
    tz: TimeZone,
    /// How many of the callers hit hardest to list
    #[arg(long, short = 'n', default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=1_000))]
    count: u16,
    /// Also draw the chart in this file, as an SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print a list with a row for each limit
    #[arg(long)]
    json: bool,
}

/// Who called. An address or a short id needs no allocation.
type Key = SmallVec<[u8; 24]>;

/// One line of a log.
struct Call {
    at: Time,
    key: Key,
    cost: u64,
}

/// What a replay found.
struct Replay {
    calls: u64,
    callers: callers::Distinct,
    first: Time,
    last: Time,
    unreadable_lines: u64,
    /// One for each limit, in the order given.
    outcomes: Vec<Outcome>,
}

pub fn run(options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    let trials = options.limits.iter().map(|text| Trial::new(text)).collect::<Result<_, _>>()?;
    if let Some(plot) = &options.plot {
        check_plot_path(plot, &options.file)?;
    }
    let replay = replay(options, trials)?;
    if let Some(path) = &options.plot {
        std::fs::write(path, plot::svg(&replay, &options.tz)?)
            .with_context(|| format!("can't write {}", path.display()))?;
    }
    let report = match options.json {
        true => report::json(&replay),
        false => report::view(&replay, &options.tz),
    };
    Ok(writeln!(out, "{report}")?)
}

/// A mistake in the path must not cost the log, nor come to light only after a long replay.
fn check_plot_path(plot: &Path, log: &Path) -> anyhow::Result<()> {
    let has_folder = std::path::absolute(plot)?.parent().is_some_and(Path::is_dir);
    ensure!(has_folder, "can't write {}: its folder doesn't exist", plot.display());
    let log = if log == Path::new("-") { Path::new("/dev/stdin") } else { log };
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_the_log = identity(plot).is_some_and(|plot| Some(plot) == identity(log));
    ensure!(!is_the_log, "--plot names the log itself, which it would overwrite");
    Ok(())
}

fn replay(options: &Options, mut trials: Vec<Trial>) -> anyhow::Result<Replay> {
    let key = options.key.as_ref().map(|key| key.to_string_lossy());
    let names = Names::new(options.time.as_deref(), key.as_deref(), options.cost.as_deref());
    let mut log = Log::new(open(&options.file)?, names, options.tz.clone());
    let (mut sorter, mut precision) = (Sorter::default(), Precision::default());
    let (mut calls, mut callers, mut span) = (0, callers::Distinct::default(), None);
    while let Some(batch) = sorter.next_batch(|| log.next_call())? {
        for call in batch {
            calls += 1;
            callers.add(&call.key);
            precision.add(call.at);
            span.get_or_insert((call.at, call.at)).1 = call.at;
            trials.iter_mut().try_for_each(|trial| trial.decide(&call))?;
        }
    }
    let Some((first, last)) = span else { return Err(log.why_it_is_empty()) };
    let unreadable_lines = log.unreadable_lines();
    let mut warnings = Vec::from_iter(log.into_warning());
    warnings.extend(sorter.warning(calls)?);
    warnings.extend(precision::early_start(first));
    warnings.extend(trials.iter().flat_map(|trial| trial.warnings(&precision)));
    warnings.iter().for_each(|warning| text::warn(warning));
    let outcomes = trials.into_iter().map(|trial| trial.finish(options.count.into())).collect();
    Ok(Replay { calls, callers, first, last, unreadable_lines, outcomes })
}

/// The input, with a progress bar on stderr that goes away when the input is dropped.
fn open(path: &Path) -> anyhow::Result<impl Read> {
    let (input, length): (Box<dyn Read>, u64) = if path == Path::new("-") {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path).with_context(|| format!("can't read {}", path.display()))?;
        let length = file.metadata()?.len();
        (Box::new(file), length)
    };
    let template = match length {
        0 => "Replaying: {bytes} read",
        _ => "Replaying {wide_bar} {percent}%",
    };
    let bar = ProgressBar::new(length).with_style(ProgressStyle::with_template(template)?);
    Ok(bar.with_finish(ProgressFinish::AndClear).wrap_read(input))
}

#[test]
fn a_fuzzed_log_gives_a_view_and_a_plot_with_no_control_code_or_an_error() {
    let logs = [
        "time;key;note\n1800000000,5;ann;\"a\nb\"\n15.01.2027 08:00:01;ann;\n2027-01-15T08:00:02Z;ann;\n",
        "{\"ts\": 1800000000000, \"key\": \"a\\u0031\"}\n{\"time\": \"2027-01-15 09:00:00+01:00\", \"key\": \"a1\"}",
        &"::1 - - [15/Jan/2027:08:01:00 +0000] \"GET /\" 200 5\n".repeat(3),
    ];
    let folder = tempfile::tempdir().unwrap();
    let options = Options {
        file: folder.path().join("log"),
        limits: vec!["1/m".into(), "sliding 1/h and calendar 2/month".into()],
        time: None,
        key: None,
        cost: None,
        tz: TimeZone::UTC,
        count: 5,
        plot: Some(folder.path().join("plot.svg")),
        json: false,
    };
    console::set_colors_enabled(false);
    weir_harness::fuzz(&logs, |log| {
        std::fs::write(&options.file, log).unwrap();
        let mut shown = Vec::new();
        let is_replayed = run(&options, &mut shown).is_ok();
        shown.extend(std::fs::read(options.plot.as_ref().unwrap()).unwrap());
        let shown = String::from_utf8(shown).unwrap();
        assert!(!shown.contains(|sign: char| sign.is_control() && sign != '\n'), "{shown}");
        is_replayed
    });
}
