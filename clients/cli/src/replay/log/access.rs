//! Access logs: `192.0.2.1 - user [15/Jan/2027:08:00:00 +0000] "GET ...`, and those like it.

use super::Fields;
use super::values::without_port;
use std::net::IpAddr;

/// Which address in a line is the caller's.
#[derive(Clone, Copy)]
pub enum Caller {
    /// The one that connected. Envoy's log lacks it, and is read by the other.
    Peer,
    /// The last in `X-Forwarded-For`, which is the one that the nearest balancer saw.
    Forwarded,
}

pub fn has_time(line: &[u8]) -> bool {
    split_at_time(line).is_some()
}

pub fn fields(line: &[u8], caller: Caller) -> Result<Fields<'_>, &'static str> {
    let [before, time, after] = split_at_time(line).ok_or("it has no [time] after its address")?;
    let quoted = |place: usize| after.split(|byte| *byte == b'"').nth(2 * place + 1);
    let key = match caller {
        // In Envoy's log the field follows the request. In nginx's, the referrer and the agent do.
        _ if before.is_empty() || before.ends_with(b"| ") => last_address(quoted(1))?,
        Caller::Forwarded => last_address(quoted(3))?,
        Caller::Peer => peer(before).ok_or("it has no address before its [time]")?,
    };
    Ok([Some(time.into()), Some(key.into()), None])
}

/// What comes before the time, the time without its brackets, and what follows.
fn split_at_time(line: &[u8]) -> Option<[&[u8]; 3]> {
    // A user's name or a process id comes before the time, and may have brackets of its own.
    let opens_time = |at: &usize| {
        matches!(line[*at..], [b'[', b'0'..=b'9', b'0'..=b'9', b'/' | b'0'..=b'9', ..])
            && (*at == 0 || line[at - 1] == b' ')
    };
    let (before, rest) = line.split_at((0..line.len()).find(opens_time)?);
    let (time, after) = rest.split_at(rest.iter().position(|byte| *byte == b']')?);
    Some([before, &time[1..], after])
}

fn is_address(word: &&[u8]) -> bool {
    str::from_utf8(word).is_ok_and(|word| word.parse::<IpAddr>().is_ok())
}

fn words(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|byte| b" ,\"".contains(byte)).filter(|word| !word.is_empty())
}

/// HAProxy writes the address and its port last. Elsewhere it is the first address, which may follow
/// a virtual host or begin a list of proxies. In its place a log may have a host name, or an address
/// that was made anonymous, which is known by the `-` and the user's name that follow it.
fn peer(before_time: &[u8]) -> Option<&[u8]> {
    let with_port = words(before_time).next_back().and_then(without_port);
    with_port.or_else(|| words(before_time).find(is_address)).or_else(|| {
        let mut from_the_end = words(before_time).rev().skip(1);
        from_the_end.next().filter(|identity| *identity == b"-").and(from_the_end.next())
    })
}

fn last_address(field: Option<&[u8]>) -> Result<&[u8], &'static str> {
    let last = field.and_then(|field| words(field).next_back());
    let address = last.map(|word| without_port(word).unwrap_or(word)).filter(is_address);
    address.ok_or("it has no X-Forwarded-For with an address")
}
