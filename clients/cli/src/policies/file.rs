//! The file of policies: a YAML map from name to limit.
//!
//! It is read as the parser's events, which have line numbers and leave `off` or `007` as text.

use crate::limits::fault;
use anyhow::{Context, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use weir_core::limit::Name;
use weir_core::policy::{MAX_POLICIES, Policy};
use yaml_rust2::parser::{Event, Parser};

/// Several times what the most policies with the longest limits take.
const MOST_BYTES: u64 = 4 << 20;

pub type Wanted = BTreeMap<Name, Policy>;

pub fn read(path: &Path) -> anyhow::Result<Wanted> {
    let text = contents(path).with_context(|| format!("can't read {}", path.display()))?;
    let mut reader =
        Reader { parser: Parser::new_from_str(&text), anchors: HashMap::new(), line: 1 };
    let policies = reader.policies();
    policies.with_context(|| format!("{}, line {}", path.display(), reader.line))
}

fn contents(path: &Path) -> anyhow::Result<String> {
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut bytes, input) = (Vec::new(), DecodeReaderBytesBuilder::new().build(input));
    input.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it is larger than 4 MB");
    // The parser would take this for the end of the file, and --prune would delete the rest.
    ensure!(!bytes.contains(&0), "it has a zero byte, so it isn't text");
    Ok(String::from_utf8_lossy(&bytes).into())
}

struct Reader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// The texts that have an `&anchor`, by its number.
    anchors: HashMap<usize, String>,
    /// The line that an error is about.
    line: usize,
}

impl Reader<'_> {
    fn policies(&mut self) -> anyhow::Result<Wanted> {
        match self.next()? {
            Event::MappingStart(..) => {}
            // An export that failed leaves an empty file, with which --prune would delete them all.
            Event::StreamEnd => bail!("the file is empty; to have no policies, write {{}}"),
            _ => bail!("write a name and a limit on each line, as in 'api: 100/m'"),
        }
        let (mut policies, mut lines) = (Wanted::new(), HashMap::new());
        while let Some(name) = self.next_text("a name")? {
            let (name, line) = (Name::parse(name.trim().as_bytes()).map_err(fault)?, self.line);
            if let Some(earlier) = lines.insert(name.clone(), line) {
                bail!("the policy {name} is on line {earlier} too");
            }
            ensure!(lines.len() <= MAX_POLICIES, "at most {MAX_POLICIES} policies can be shared");
            let limit = self.next_text(&format!("the limit of {name}"))?.unwrap_or_default();
            self.line = line;
            let policy = Policy::parse(&name, limit.as_bytes()).map_err(fault);
            policies.insert(name.clone(), policy.with_context(|| format!("policy {name}"))?);
        }
        ensure!(self.next()? == Event::StreamEnd, "the file must be one map, and here is more");
        Ok(policies)
    }

    /// `None` at the end of the map.
    fn next_text(&mut self, what: &str) -> anyhow::Result<Option<String>> {
        match self.next()? {
            Event::MappingEnd => Ok(None),
            Event::Scalar(text, _, anchor, _) => {
                self.anchors.insert(anchor, text.clone());
                Ok(Some(text))
            }
            Event::Alias(anchor) if self.anchors.contains_key(&anchor) => {
                Ok(self.anchors.get(&anchor).cloned())
            }
            _ => bail!("{what} must be text, as in 'api: 10/s and 1000/h', not a list or a map"),
        }
    }

    fn next(&mut self) -> anyhow::Result<Event> {
        loop {
            let (event, place) = self.parser.next_token().map_err(|error| {
                self.line = error.marker().line();
                anyhow!("this isn't YAML: {}", error.info())
            })?;
            self.line = place.line();
            if !matches!(event, Event::StreamStart | Event::DocumentStart | Event::DocumentEnd) {
                return Ok(event);
            }
        }
    }
}

pub fn write(policies: &BTreeMap<String, String>) -> String {
    let lines = policies.iter().map(|(name, limit)| format!("{}: {}", scalar(name), scalar(limit)));
    if policies.is_empty() { "{}".into() } else { lines.collect::<Vec<_>>().join("\n") }
}

/// In quotes, unless every reader of YAML takes it for the text that it is.
fn scalar(text: &str) -> String {
    const SPECIAL: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = (text.starts_with(|first: char| first.is_ascii_alphabetic())
        || text.contains('/'))
        && text.chars().all(|it| it.is_ascii_alphanumeric() || " /=._-".contains(it))
        && !SPECIAL.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain { text.into() } else { crate::text::json(&text.into()) }
}

#[test]
fn a_fuzzed_file_gives_policies_that_read_back_or_an_error_that_names_it() {
    let files = [
        "# Plans\napi: &a 10/s and calendar 5/day\n'pro': *a\nold: off\n",
        "{a: \"sliding 5/1m\"}",
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    weir_harness::fuzz(&files, |text| {
        std::fs::write(&file, text).unwrap();
        match &read(file.path()) {
            Ok(policies) => {
                for (name, policy) in policies {
                    assert_eq!(&Policy::parse(name, policy.text.as_bytes()).unwrap(), policy);
                }
                true
            }
            Err(error) => {
                assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
                false
            }
        }
    });
}
