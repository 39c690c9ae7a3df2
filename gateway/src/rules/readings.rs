//! The paths that servers may take a request's URI for.
//!
//! Servers disagree. Tomcat drops `;x=1` from a segment, IIS takes `\` for `/`, nginx resolves `..`
//! after decoding `%2F`, Go resolves it before, and FastAPI never does. The gateway can't know which
//! of them is behind the proxy, so it follows every way.

use percent_encoding::percent_decode;

/// A path has a few readings unless it was made to have many. These bound the work for it.
const MOST_READINGS: usize = 64;
const MOST_BYTES: usize = 256 * 1024;

type Step = fn(&[u8]) -> Vec<u8>;

/// What a server may or may not do to a path before it decodes it, in that order.
const STEPS_BEFORE_DECODING: [Step; 6] = [
    without_fragment,
    without_parameters,
    with_forward_slashes,
    without_authority,
    with_single_slashes,
    without_dot_segments,
];
const STEPS_AFTER_DECODING: [Step; 6] = [
    without_dot_segments,
    with_decoded_slashes,
    with_forward_slashes,
    without_parameters,
    with_single_slashes,
    without_dot_segments,
];

/// Each reading is decoded, has no query, and ends in a slash.
pub struct Readings {
    /// As strict servers see them.
    pub exact: Vec<Vec<u8>>,
    /// As lenient servers see them: in lower case, and with no empty segment.
    pub folded: Vec<Vec<u8>>,
}

impl Readings {
    /// `None` if there are too many.
    pub fn of(uri: &[u8]) -> Option<Self> {
        let path = path_of(uri);
        let is_plain = !path.iter().any(|byte| matches!(byte, b'%' | b';' | b'\\' | b'#'))
            && !path.windows(2).any(|pair| matches!(pair, b"//" | b"/."));
        let mut exact = vec![path];
        if is_plain {
            end_in_slash(&mut exact[0]);
            return Some(Self { folded: vec![lower_case(&exact[0])], exact });
        }
        branch(&mut exact, STEPS_BEFORE_DECODING)?;
        exact = distinct(exact.iter().map(|path| decoded_but_for_slashes(path)));
        branch(&mut exact, STEPS_AFTER_DECODING)?;
        exact.iter_mut().for_each(end_in_slash);
        let folded = distinct(exact.iter().map(|path| lower_case(&with_single_slashes(path))));
        Some(Self { exact, folded })
    }
}

/// The items in their order, each only once.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

pub fn lower_case(text: &[u8]) -> Vec<u8> {
    match str::from_utf8(text) {
        Ok(text) if !text.is_ascii() => text.to_lowercase().into(),
        _ => text.to_ascii_lowercase(),
    }
}

/// Adds what each step makes of each reading so far.
fn branch(readings: &mut Vec<Vec<u8>>, steps: [Step; 6]) -> Option<()> {
    for step in steps {
        for position in 0..readings.len() {
            let changed = step(&readings[position]);
            if !readings.contains(&changed) {
                readings.push(changed);
            }
        }
        let bytes: usize = readings.iter().map(Vec::len).sum();
        if readings.len() > MOST_READINGS || bytes > MOST_BYTES {
            return None;
        }
    }
    Some(())
}

/// A request may name a whole URL, and Caddy passes that on.
fn path_of(uri: &[u8]) -> Vec<u8> {
    let target = before(b'?', uri);
    let scheme = before(b'/', target);
    let rest = &target[scheme.len()..];
    if scheme.ends_with(b":") && rest.starts_with(b"//") {
        return without_authority(rest);
    }
    let mut path = Vec::with_capacity(target.len() + 2);
    if !target.starts_with(b"/") {
        path.push(b'/');
    }
    path.extend(target);
    path
}

fn before(sign: u8, text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == sign).next().unwrap_or_default()
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/').skip(1)
}

fn joined(segments: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut path = Vec::new();
    for segment in segments {
        path.push(b'/');
        path.extend(segment.as_ref());
    }
    path
}

fn end_in_slash(path: &mut Vec<u8>) {
    if !path.ends_with(b"/") {
        path.push(b'/');
    }
}

fn without_fragment(path: &[u8]) -> Vec<u8> {
    before(b'#', path).into()
}

fn without_parameters(path: &[u8]) -> Vec<u8> {
    joined(segments(path).map(|segment| before(b';', segment)))
}

fn with_forward_slashes(path: &[u8]) -> Vec<u8> {
    path.iter().map(|byte| if *byte == b'\\' { b'/' } else { *byte }).collect()
}

/// A server that parses the path as a URL, as many do in Node.js, finds a host in `//host/path`.
fn without_authority(path: &[u8]) -> Vec<u8> {
    if !path.starts_with(b"//") {
        return path.into();
    }
    joined(segments(path).skip_while(|segment| segment.is_empty()).skip(1))
}

pub fn with_single_slashes(path: &[u8]) -> Vec<u8> {
    let mut path = path.to_vec();
    path.dedup_by(|next, last| *next == b'/' && *last == b'/');
    path
}

pub fn without_dot_segments(path: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for segment in segments(path) {
        match segment {
            b"." => {}
            b".." => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    joined(kept)
}

/// A slash within a segment stays `%2F`, so that it doesn't part the segment.
fn decoded_but_for_slashes(path: &[u8]) -> Vec<u8> {
    joined(segments(path).map(|segment| {
        let decoded: Vec<u8> = percent_decode(segment).collect();
        decoded.split(|byte| *byte == b'/').collect::<Vec<_>>().join(&b"%2F"[..])
    }))
}

fn with_decoded_slashes(path: &[u8]) -> Vec<u8> {
    let (mut decoded, mut rest) = (Vec::new(), path);
    while let Some((&first, after_first)) = rest.split_first() {
        let after_slash = rest.strip_prefix(b"%2F");
        decoded.push(if after_slash.is_some() { b'/' } else { first });
        rest = after_slash.unwrap_or(after_first);
    }
    decoded
}
