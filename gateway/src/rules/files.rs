//! Finds the YAML files, reads them, and says where a fault lies.

use anyhow::{Context, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_saphyr::Spanned;
use std::io::Read;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const MOST_BYTES: u64 = 16 << 20;
const MOST_YAML_ITEMS: usize = 5_000_000;
const BUILT_IN: &str = "routes: [{name: default, by: address, limit: 60/1m}]";

/// Each file's path and bytes, as they were at one time.
#[derive(PartialEq)]
pub struct Files(Vec<(PathBuf, Vec<u8>)>);

/// What is wrong with a line of a file.
pub struct Fault {
    line: u64,
    message: String,
}

impl Fault {
    pub fn at<T>(place: &Spanned<T>, message: impl ToString) -> Self {
        Self { line: place.referenced.line(), message: message.to_string() }
    }
}

impl Files {
    pub fn built_in() -> Self {
        Self::of("the built-in rules", BUILT_IN.as_bytes())
    }

    pub fn of(name: &str, text: &[u8]) -> Self {
        Self(vec![(name.into(), text.into())])
    }

    /// A file, or every YAML file in a folder and below it. Hidden ones are left out: editors keep
    /// their copies there, and Kubernetes keeps a second copy of the whole folder.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let mut files = Vec::new();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
            let entry = match entry {
                Ok(entry) => entry,
                // An editor's lock is a symlink that leads nowhere.
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => continue,
                Err(error) => return Err(anyhow!("can't read the rules: {error}")),
            };
            if !entry.file_type().is_dir() && (entry.depth() == 0 || is_yaml(entry.path())) {
                let bytes = read_bounded(entry.path());
                let bytes = bytes.with_context(|| entry.path().display().to_string())?;
                files.push((entry.into_path(), bytes));
            }
        }
        ensure!(!files.is_empty(), "{} has no .yaml or .yml file", path.display());
        Ok(Self(files))
    }

    /// Parses each document of each file in turn, and stops at the first fault.
    pub fn for_each<T: DeserializeOwned>(
        &self,
        mut accept: impl FnMut(T) -> Result<(), Fault>,
    ) -> anyhow::Result<()> {
        for (path, bytes) in &self.0 {
            if let Err(Fault { line, message }) = for_each_document(bytes, &mut accept) {
                let message = message.replace(char::is_control, " ");
                return Err(anyhow!("{}:{line}: {message}", path.display()));
            }
        }
        Ok(())
    }
}

fn for_each_document<T: DeserializeOwned>(
    mut bytes: &[u8],
    mut accept: impl FnMut(T) -> Result<(), Fault>,
) -> Result<(), Fault> {
    // A write that was cut short leaves such a file, and it must not lift the limits.
    if bytes.trim_ascii().is_empty() {
        let message = "the file is empty: if it should have no rules, write a comment in it";
        return Err(Fault { line: 1, message: message.into() });
    }
    for document in serde_saphyr::read_with_options(&mut bytes, yaml_options()) {
        accept(document.map_err(|error| Fault {
            line: error.location().map_or(1, |location| location.line()),
            message:
                error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter),
        })?)?;
    }
    Ok(())
}

/// The library's own bounds are for small files. These let through what a file of the largest size
/// can hold, and still stop aliases that multiply without end.
fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: MOST_YAML_ITEMS,
            max_nodes: MOST_YAML_ITEMS,
            max_aliases: MOST_YAML_ITEMS,
            max_anchors: MOST_YAML_ITEMS,
            max_merge_keys: MOST_YAML_ITEMS,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_YAML_ITEMS },
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_yaml(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

fn read_bounded(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "the file is over {} MiB", MOST_BYTES >> 20);
    Ok(bytes)
}
