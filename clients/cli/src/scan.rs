//! Looks at the keys that match a pattern on every primary, with a progress bar.

use crate::survey::{Survey, primaries};
use indicatif::{ProgressBar, ProgressStyle};
use std::ffi::OsStr;
use weir_client::redis::{InfoDict, cmd};
use weir_client::{Error, Info, Node, Weir};

/// The length of the progress bar for each node.
const STEPS: u64 = 1_000;

/// Some keys, each with what it holds. A key may come in two batches.
pub type Batch = Vec<(Vec<u8>, Result<Info, Error>)>;

/// What `gather` has made of each primary's keys. Those that didn't answer are named on stderr.
pub async fn scan<T: Default>(
    weir: &Weir,
    nodes: &[Node],
    pattern: &OsStr,
    gather: impl AsyncFn(&mut T, Batch) -> Result<(), Error>,
) -> anyhow::Result<Vec<T>> {
    let style = ProgressStyle::with_template("Scanning {wide_bar} {percent}%")?;
    let bar = ProgressBar::new(STEPS * primaries(nodes).count() as u64).with_style(style);
    let survey = Survey::of(primaries(nodes), async |node| {
        if weir.uses_module() {
            ensure_module(node).await?;
        }
        let (mut found, mut cursor, mut shown) = (T::default(), 0, 0);
        loop {
            let (next, batch) = node.scan(pattern.as_encoded_bytes(), cursor).await?;
            gather(&mut found, batch).await?;
            // A cursor counts up with its bits reversed, so reversing them shows how far it has come.
            let done = if next == 0 { STEPS } else { next.reverse_bits() / (u64::MAX / STEPS) };
            bar.inc(done.saturating_sub(shown));
            if next == 0 {
                return Ok(found);
            }
            (cursor, shown) = (next, done.max(shown));
        }
    })
    .await;
    bar.finish_and_clear();
    survey.report_gaps()?;
    Ok(survey.answers.into_iter().map(|(_, found)| found).collect())
}

/// A server without the module has no keys of Weir's, so a scan alone would find no fault.
async fn ensure_module(node: &Node) -> Result<(), Error> {
    match node.query::<InfoDict>(cmd("INFO").arg("weir")).await {
        Ok(info) if !info.contains_key(&"weir_version") => {
            Err(Error::ModuleMissing { node: node.address().into(), command: "CL.INFO".into() })
        }
        _ => Ok(()),
    }
}
