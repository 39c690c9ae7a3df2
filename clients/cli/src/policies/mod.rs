//! `weir-cli policies`: the shared policies, kept in a file.

mod change;
mod fields;
mod file;
pub mod shared;

use crate::text;
use change::Change;
use serde_json::json;
use shared::Shared;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use weir_client::Weir;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Shows how the shared policies differ from a file, and exits with 1 if they do
    Diff {
        /// A YAML map from name to limit; - is standard input
        file: PathBuf,
    },
    /// Sets the shared policies from a file, all or none
    Apply {
        /// A YAML map from name to limit; - is standard input
        file: PathBuf,
        /// Also delete the shared policies that the file doesn't have
        #[arg(long)]
        prune: bool,
    },
    /// Prints the shared policies as such a file
    Export,
}

pub async fn run(weir: &Weir, options: &Options, out: &mut impl Write) -> anyhow::Result<ExitCode> {
    let (report, is_different) = match &options.action {
        Action::Export => (export(&Shared::read(weir).await?, options.json), false),
        Action::Diff { file } => {
            let wanted = file::read(file)?;
            let changes = change::between(&Shared::read(weir).await?.fields, &wanted);
            let summary = match changes.len() as u64 {
                0 => "The shared policies are as in the file.".into(),
                count => format!("{} from the file.", text::counted(count, "difference")),
            };
            (report(&changes, summary, options.json), !changes.is_empty())
        }
        Action::Apply { file, prune } => {
            let wanted = file::read(file)?;
            let shared = Shared::read_to_change(weir).await?;
            let (changes, kept): (Vec<_>, Vec<_>) = change::between(&shared.fields, &wanted)
                .into_iter()
                .partition(|change| *prune || change.new.is_some());
            shared.apply(&changes).await?;
            if !kept.is_empty() {
                let names: Vec<_> = kept.iter().map(|change| text::key(&change.name)).collect();
                eprintln!("Not in the file, and kept without --prune: {}", names.join(", "));
            }
            let summary = match changes.len() as u64 {
                0 => "There was nothing to change.".into(),
                count => format!("Made {}.", text::counted(count, "change")),
            };
            (report(&changes, summary, options.json), false)
        }
    };
    let code = ExitCode::from(u8::from(is_different));
    // A reader such as `head` must not turn a difference into a success.
    match writeln!(out, "{report}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

/// The warnings go to stderr at once.
fn report(changes: &[Change], summary: String, is_json: bool) -> String {
    changes.iter().flat_map(Change::warnings).for_each(|warning| text::warn(&warning));
    match is_json {
        true => text::json_list(changes.iter().map(Change::json)),
        false => changes.iter().map(Change::line).chain([summary]).collect::<Vec<_>>().join("\n"),
    }
}

fn export(shared: &Shared, is_json: bool) -> String {
    let mut policies = BTreeMap::new();
    for (name, limit) in &shared.fields {
        match fields::policy(name, limit) {
            Some((name, policy)) => _ = policies.insert(name.to_string(), policy.text),
            None => text::warn(&format!(
                "the entry {} of weir:policies is no policy, and is left out: {}",
                text::excerpt(name),
                text::excerpt(limit)
            )),
        }
    }
    if is_json { text::json(&json!(policies)) } else { file::write(&policies) }
}
