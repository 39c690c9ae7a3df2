//! The access logs of nginx and Apache: `192.0.2.1 - user [15/Jan/2027:08:00:00 +0000] "GET ...`.

use super::Fields;
use std::net::IpAddr;

pub fn fields(line: &[u8]) -> Result<Fields<'_>, &'static str> {
    const FAULT: &str = "it doesn't have an address and then a [time]";
    // A user's name comes before the time, and may have brackets of its own.
    let opens_time =
        |start: &[u8]| matches!(start, [b' ', b'[', b'0'..=b'9', b'0'..=b'9', b'/' | b'0'..=b'9']);
    let (before, rest) = line.split_at(line.windows(5).position(opens_time).ok_or(FAULT)?);
    let time = &rest[2..rest.iter().position(|byte| *byte == b']').ok_or(FAULT)?];
    Ok([Some(time.into()), Some(caller(before).ok_or(FAULT)?.into()), None])
}

/// The first address, which may follow a virtual host or begin a list of proxies. A log with
/// none has host names, or addresses that were made anonymous, in the first place.
fn caller(before_time: &[u8]) -> Option<&[u8]> {
    let is_address =
        |word: &&[u8]| str::from_utf8(word).is_ok_and(|word| word.parse::<IpAddr>().is_ok());
    let mut words = before_time.split(|byte| b" ,\"".contains(byte)).filter(|it| !it.is_empty());
    words.clone().find(is_address).or_else(|| words.next())
}
