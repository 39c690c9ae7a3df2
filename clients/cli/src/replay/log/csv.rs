//! CSV with a header.

use super::{Fields, Names};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};

const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Table {
    /// The row that was split last.
    row: Row,
    header: Vec<Vec<u8>>,
    /// The columns of the time, the key and the cost.
    columns: [Option<usize>; 3],
}

impl Table {
    /// The separator is the one with which `line` has the columns that are needed.
    pub fn with_header(line: &[u8], names: &Names) -> Result<Self, String> {
        let tables = SEPARATORS.map(|separator| {
            let mut row = Row::new(separator);
            row.split(line, true);
            let header: Vec<_> = row.cells().map(<[u8]>::to_vec).collect();
            let column = |name: &String| {
                header.iter().position(|cell| cell.eq_ignore_ascii_case(name.as_bytes()))
            };
            let columns = names.choices.each_ref().map(|names| names.iter().find_map(column));
            Self { row, header, columns }
        });
        let best = tables.into_iter().max_by_key(|table| table.columns.iter().flatten().count());
        let best = best.expect("there are separators");
        names.check(&best.columns).map(|()| best)
    }

    /// Takes in the first line of a row, or a further one. Says whether the row has ended.
    pub fn split(&mut self, line: &[u8], is_first: bool) -> bool {
        self.row.split(line, is_first)
    }

    /// `None` for a row of empty cells, and for the header again, as in files that were joined.
    pub fn fields(&self) -> Result<Option<Fields<'_>>, &'static str> {
        let row = &self.row;
        // A line that was cut off inside quotes would otherwise hide the lines that follow it.
        if !row.has_ended || row.has_several_lines && row.cell_count != self.header.len() {
            return Err("it has a quote that is not closed");
        }
        if row.cells().all(<[u8]>::is_empty) || row.cells().eq(&self.header) {
            return Ok(None);
        }
        if (self.header.len()..row.cell_count).any(|column| row.cell(column) != Some(b"")) {
            return Err("it has more fields than the header");
        }
        Ok(Some(self.columns.map(|column| Some(row.cell(column?)?.into()))))
    }
}

struct Row {
    reader: Reader,
    /// The cells without their quotes, one after the other, and where each ends. Both have spare room.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    byte_count: usize,
    cell_count: usize,
    has_ended: bool,
    has_several_lines: bool,
}

impl Row {
    fn new(separator: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        let reader = builder.delimiter(separator).terminator(Terminator::Any(b'\n')).build();
        let (bytes, ends, byte_count, cell_count) = Default::default();
        Self {
            reader,
            bytes,
            ends,
            byte_count,
            cell_count,
            has_ended: true,
            has_several_lines: false,
        }
    }

    fn split(&mut self, line: &[u8], is_first: bool) -> bool {
        if is_first {
            if !self.has_ended {
                self.reader.reset();
            }
            (self.byte_count, self.cell_count) = (0, 0);
        }
        self.has_several_lines = !is_first;
        // The reader passes over an empty line, and the last line of a file may have no end.
        self.has_ended = is_first && line == b"\n"
            || self.feed(line)
            || !line.ends_with(b"\n") && self.feed(b"\n");
        self.has_ended
    }

    fn feed(&mut self, input: &[u8]) -> bool {
        self.bytes.resize(self.bytes.len().max(self.byte_count + input.len() + 1), 0);
        self.ends.resize(self.ends.len().max(self.cell_count + input.len() + 1), 0);
        let (bytes, ends) = (&mut self.bytes[self.byte_count..], &mut self.ends[self.cell_count..]);
        let (result, _, new_bytes, new_cells) = self.reader.read_record(input, bytes, ends);
        self.byte_count += new_bytes;
        self.cell_count += new_cells;
        result == ReadRecordResult::Record
    }

    fn cell(&self, column: usize) -> Option<&[u8]> {
        let end = *self.ends[..self.cell_count].get(column)?;
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        let cell = self.bytes[start..end].trim_ascii();
        // The reader leaves the quotes on a cell that has a space before them.
        Some(if let [b'"', inside @ .., b'"'] = cell { inside } else { cell })
    }

    fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.cell_count).filter_map(|column| self.cell(column))
    }
}
