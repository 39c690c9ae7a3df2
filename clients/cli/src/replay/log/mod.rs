//! Reads the calls from a log, a line at a time. The first line that it recognises sets the format.

mod access;
mod csv;
mod json;
mod values;

use super::Call;
use crate::text;
use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::tz::TimeZone;
use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};
use values::Values;

const MOST_LINE_BYTES: usize = 1 << 20;
/// A header may have a title above it, and a log may be cut off at its start, but not by this much.
const MOST_LINES_TO_RECOGNISE: u64 = 1_000;
const GZIP_START: &[u8] = b"\x1f\x8b";

/// What the time, the key and the cost may be called, in this order. Case doesn't matter.
pub struct Names {
    choices: [Vec<String>; 3],
    /// Whether each was named with its option.
    are_given: [bool; 3],
}

/// The text of a line's time, key and cost.
type Fields<'a> = [Option<Cow<'a, [u8]>>; 3];

impl Names {
    const OPTIONS: [&str; 3] = ["--time", "--key", "--cost"];

    pub fn new(time: Option<&str>, key: Option<&str>, cost: Option<&str>) -> Self {
        let or = |given: Option<&str>, usual: &[&str]| match given {
            Some(name) => vec![name.trim().to_owned()],
            None => usual.iter().map(|name| (*name).to_owned()).collect(),
        };
        let time_names = or(time, &["time", "timestamp", "@timestamp", "ts"]);
        let choices = [time_names, or(key, &["key"]), or(cost, &[])];
        Self { choices, are_given: [time, key, cost].map(|name| name.is_some()) }
    }

    /// `None` if the options name a field that no access log has.
    fn caller_in_access_log(&self) -> Option<access::Caller> {
        let is_forwarded =
            |name: &str| name.to_ascii_lowercase().replace('_', "-").ends_with("x-forwarded-for");
        match self.are_given {
            [false, false, false] => Some(access::Caller::Peer),
            [false, true, false] if is_forwarded(&self.choices[1][0]) => {
                Some(access::Caller::Forwarded)
            }
            _ => None,
        }
    }

    /// Says which field is needed and not among those that were `found`, if any.
    fn check<T>(&self, found: &[Option<T>; 3]) -> Result<(), String> {
        match (0..3).find(|field| found[*field].is_none() && !self.choices[*field].is_empty()) {
            None => Ok(()),
            Some(field) => Err(format!(
                "it has no field '{}' (name the right one with {})",
                self.choices[field][0],
                Self::OPTIONS[field]
            )),
        }
    }
}

enum Format {
    Access(access::Caller),
    Csv(Box<csv::Table>),
    Json,
}

pub struct Log<'a> {
    input: Box<dyn BufRead + 'a>,
    names: Names,
    values: Values,
    format: Option<Format>,
    /// The present line, or lines while a field of CSV goes on over several.
    record: Vec<u8>,
    lines_read: u64,
    unreadable_lines: u64,
    /// The number and the text of the first unreadable line, and what is wrong with it.
    first_fault: Option<String>,
}

impl<'a> Log<'a> {
    /// `zone` is for the times that name none.
    pub fn new(input: impl Read + 'a, names: Names, zone: TimeZone) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self {
            input: Box::new(BufReader::with_capacity(1 << 16, text)),
            names,
            values: Values::new(zone),
            format: None,
            record: Vec::new(),
            lines_read: 0,
            unreadable_lines: 0,
            first_fault: None,
        }
    }

    /// Skips and counts the lines that can't be read.
    pub fn next_call(&mut self) -> anyhow::Result<Option<Call>> {
        while self.format.is_some() || self.unreadable_lines < MOST_LINES_TO_RECOGNISE {
            let number = self.lines_read + 1;
            self.record.clear();
            if !self.read_line()? {
                break;
            }
            ensure!(
                number > 1 || !self.record.starts_with(GZIP_START),
                "the log is compressed; pipe it in, as in: zcat FILE | weir-cli replay - ..."
            );
            if let Some(Format::Csv(_)) = self.format {
                self.read_rest_of_row()?;
            }
            match self.parse() {
                Ok(Some(call)) => return Ok(Some(call)),
                Ok(None) => {}
                Err(fault) => self.note_unreadable(number, &fault),
            }
        }
        Ok(None)
    }

    /// Adds a line to `record`, unless the input has ended. Of a very long one it adds the start.
    fn read_line(&mut self) -> anyhow::Result<bool> {
        let mut bounded = self.input.by_ref().take(MOST_LINE_BYTES as u64 + 1);
        let length = bounded.read_until(b'\n', &mut self.record).context("can't read the log")?;
        if length > MOST_LINE_BYTES && !self.record.ends_with(b"\n") {
            self.input.skip_until(b'\n').context("can't read the log")?;
        }
        self.lines_read += u64::from(length > 0);
        Ok(length > 0)
    }

    /// Splits a row of CSV, and reads on while one of its fields is in open quotes.
    fn read_rest_of_row(&mut self) -> anyhow::Result<()> {
        let mut done = 0;
        while let Some(Format::Csv(table)) = &mut self.format
            && !table.split(&self.record[done..], done == 0)
            && self.record.len() <= MOST_LINE_BYTES
        {
            done = self.record.len();
            if !self.read_line()? {
                break;
            }
        }
        Ok(())
    }

    /// `None` for a record that is fine but no call, such as a header or a blank line.
    fn parse(&mut self) -> Result<Option<Call>, String> {
        let line = self.record.trim_ascii();
        if self.record.len() > MOST_LINE_BYTES {
            return Err("it is longer than 1 MB".into());
        } else if line.is_empty() {
            return Ok(None);
        }
        let fields = match &self.format {
            Some(Format::Access(caller)) => Some(access::fields(line, *caller)?),
            Some(Format::Csv(table)) => table.fields()?,
            Some(Format::Json) => Some(json::fields(line, &self.names)?),
            None => {
                let format = self.format.insert(recognise(&self.record, &self.names)?);
                return if let Format::Csv(_) = format { Ok(None) } else { self.parse() };
            }
        };
        let Some(fields) = fields else { return Ok(None) };
        self.names.check(&fields)?;
        self.values.call(&fields).map(Some)
    }

    fn note_unreadable(&mut self, number: u64, fault: &str) {
        self.unreadable_lines += self.lines_read + 1 - number;
        self.first_fault.get_or_insert_with(|| {
            format!("line {number}, since {fault}: {}", text::excerpt(self.record.trim_ascii()))
        });
    }

    pub fn unreadable_lines(&self) -> u64 {
        self.unreadable_lines
    }

    pub fn into_warning(self) -> Option<String> {
        let lines = text::counted(self.unreadable_lines, "line");
        self.first_fault.map(|fault| format!("{lines} could not be read. The first is {fault}"))
    }

    /// The error for a log that gave no call.
    pub fn why_it_is_empty(self) -> anyhow::Error {
        match self.first_fault {
            Some(fault) => anyhow!("no line of the log can be read. The first is {fault}"),
            None => anyhow!("the log has no calls"),
        }
    }
}

/// The format of a log that has `line` as its first call, or as its header.
fn recognise(line: &[u8], names: &Names) -> Result<Format, String> {
    if line.trim_ascii().contains(&b'\r') {
        return Err("its lines end in carriage returns; save it with line feeds".into());
    } else if line.trim_ascii().starts_with(b"{") {
        return Ok(Format::Json);
    }
    match (csv::Table::with_header(line, names), access::has_time(line.trim_ascii())) {
        (Ok(table), _) => Ok(Format::Csv(table.into())),
        (_, true) => {
            let caller = names.caller_in_access_log().ok_or("it is from an access log, which is read by address, or with --key x-forwarded-for by that field; --time and --cost are not for it")?;
            access::fields(line.trim_ascii(), caller)?;
            Ok(Format::Access(caller))
        }
        (Err(fault), false) => Err(format!(
            "it is neither from an access log nor JSON, and as a header of CSV {fault}"
        )),
    }
}
