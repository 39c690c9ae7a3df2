//! Reads one command: an array of bulk strings, within bounds.
//!
//! RESP libraries take frames of any size and depth. So this checks each length as it is announced,
//! and has the library decode only a frame that is whole, flat and small.

use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;
use std::io;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use weir_core::Quoted;

pub const MOST_BYTES: usize = 1 << 20;
/// Until a client has logged in, which needs room only for a password.
const MOST_BYTES_BEFORE_LOGIN: usize = 16 * 1024;
/// A take on the most keys that Weir allows has about 3,000.
const MOST_WORDS: usize = 4_096;
/// Of a line that announces a length.
const LONGEST_LINE: u64 = 32;

/// A command's name and its arguments.
pub type Words = Vec<Vec<u8>>;

/// Why nothing more can be read from a connection.
pub enum End {
    Closed,
    /// What is wrong with the frame. There is no telling where the next one would start.
    Fault(String),
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> Self {
        Self::Closed
    }
}

pub async fn read(
    input: &mut (impl AsyncBufRead + Unpin),
    is_logged_in: bool,
) -> Result<Words, End> {
    // `redis-cli --pipe` sends an empty line between commands.
    while matches!(input.fill_buf().await?, [b'\r' | b'\n', ..]) {
        input.consume(1);
    }
    let mut frame = Vec::new();
    let count = read_length(input, b'*', &mut frame).await?;
    if !(1..=MOST_WORDS).contains(&count) {
        return Err(End::Fault(format!("a command has 1 to {MOST_WORDS} words, not {count}")));
    }
    for _ in 0..count {
        let length = read_length(input, b'$', &mut frame).await?.saturating_add(2);
        let bytes = frame.len().saturating_add(length);
        if !is_logged_in && bytes > MOST_BYTES_BEFORE_LOGIN {
            let most = MOST_BYTES_BEFORE_LOGIN;
            return Err(End::Fault(format!("before AUTH, a command has at most {most} bytes")));
        }
        if bytes > MOST_BYTES {
            return Err(End::Fault(format!("a command has at most {MOST_BYTES} bytes")));
        }
        if input.take(length as u64).read_to_end(&mut frame).await? < length {
            return Err(End::Closed);
        }
        if !frame.ends_with(b"\r\n") {
            return Err(End::Fault("a word doesn't have the length that was announced".into()));
        }
    }
    let word = |word| if let OwnedFrame::BulkString(bytes) = word { Some(bytes) } else { None };
    let words = match decode(&frame) {
        Ok(Some((OwnedFrame::Array(words), _))) => words.into_iter().map(word).collect(),
        _ => None,
    };
    words.ok_or_else(|| End::Fault("a command is an array of bulk strings".into()))
}

/// Adds a line such as `$5` to `frame`, and gives its number.
async fn read_length(
    input: &mut (impl AsyncBufRead + Unpin),
    sign: u8,
    frame: &mut Vec<u8>,
) -> Result<usize, End> {
    let start = frame.len();
    let length = input.take(LONGEST_LINE).read_until(b'\n', frame).await?;
    let line = &frame[start..];
    if !line.ends_with(b"\n") && length < LONGEST_LINE as usize {
        return Err(End::Closed);
    }
    let digits = line.strip_prefix(&[sign]).and_then(|rest| rest.strip_suffix(b"\r\n"));
    digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).ok_or_else(|| {
        End::Fault(format!(
            "expected '{}' and a length, but got {}; a command is an array of bulk strings",
            char::from(sign),
            Quoted(line)
        ))
    })
}

#[test]
fn a_fuzzed_frame_gives_words_that_are_in_it_or_a_fault_of_one_line() {
    use super::session::{Session, Step};
    use futures_util::FutureExt;
    let lines = [
        "HELLO 3 SETNAME a",
        "CL.MTAKE 2 a b 5/s 1 stock rest ID c BLOCK 1s",
        "CL.SHARE p SET a 1/s",
    ];
    let frames = lines.map(|line| {
        weir_client::redis::Cmd::new().arg(Vec::from_iter(line.split(' '))).get_packed_command()
    });
    weir_harness::fuzz(&frames, |frame| {
        let (fault, is_read) = match read(&mut &*frame, true).now_or_never().unwrap() {
            Ok(words) => {
                let is_in_frame =
                    |word: &Vec<u8>| (0..frame.len()).any(|at| frame[at..].starts_with(word));
                assert!(words.iter().all(is_in_frame));
                let Step::Answer(Err(fault)) = Session::new(None).interpret(&words) else {
                    return true;
                };
                (fault, true)
            }
            Err(End::Fault(fault)) => (fault, false),
            Err(End::Closed) => return false,
        };
        assert!(!fault.contains(char::is_control), "{fault}");
        is_read
    });
}
