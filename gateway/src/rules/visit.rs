//! The request that a proxy asks `/auth` about, in the form in which routes compare it.

use super::readings::Readings;
use axum::http::header::COOKIE;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode;
use std::cell::OnceCell;
use std::fmt;
use std::net::IpAddr;
use weir_client::{Addresses, Caller};

pub const METHOD: HeaderName = HeaderName::from_static("x-forwarded-method");
pub const HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub const URI: HeaderName = HeaderName::from_static("x-forwarded-uri");
const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const METHOD_OVERRIDE: HeaderName = HeaderName::from_static("x-http-method-override");

pub struct Visit<'a> {
    headers: &'a HeaderMap,
    pub caller: Caller,
    host: OnceCell<Vec<u8>>,
    paths: OnceCell<Result<Readings, Unreadable>>,
}

/// Why the routes of a request can't be found. To guess could switch one off.
#[derive(Clone, Copy, Debug)]
pub enum Unreadable {
    MissingHeader(&'static str),
    Ambiguous,
}

impl<'a> Visit<'a> {
    /// `peer` is the proxy that asks.
    pub fn new(headers: &'a HeaderMap, peer: IpAddr, addresses: &Addresses) -> Self {
        let caller = addresses.caller(Some(peer), |name| headers.get_all(name));
        let caller = caller.expect("a peer is a caller");
        Self { headers, caller, host: OnceCell::new(), paths: OnceCell::new() }
    }

    /// Empty for a request that names no host, as HTTP/1.0 allows.
    pub fn host(&self) -> &[u8] {
        self.host.get_or_init(|| self.told_by_proxy(&HOST).map(normal_host).unwrap_or_default())
    }

    /// The method, and any that a POST asks to be taken for, as Rails and Laravel allow.
    pub fn methods(&self) -> Result<impl Iterator<Item = &'a [u8]>, Unreadable> {
        let method = self.told_by_proxy(&METHOD);
        let method = method.ok_or(Unreadable::MissingHeader("X-Forwarded-Method"))?;
        let overrides = method.eq_ignore_ascii_case(b"POST").then(|| self.header(&METHOD_OVERRIDE));
        Ok([method].into_iter().chain(overrides.into_iter().flatten()))
    }

    pub fn paths(&self) -> Result<&Readings, Unreadable> {
        let paths =
            self.paths.get_or_init(|| Readings::of(self.uri()?).ok_or(Unreadable::Ambiguous));
        paths.as_ref().map_err(|fault| *fault)
    }

    /// Each line of a header.
    pub fn header(&self, name: &HeaderName) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a> {
        self.headers.get_all(name).into_iter().map(HeaderValue::as_bytes)
    }

    /// Each line that a server may take for the header. In CGI, `X_Api_Key` is `X-Api-Key` too.
    pub fn header_in_any_spelling(&self, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> {
        fn signs(name: &HeaderName) -> impl Iterator<Item = u8> {
            name.as_str().bytes().map(|sign| if sign == b'_' { b'-' } else { sign })
        }
        let named = self.headers.iter().filter(|(own, _)| {
            own.as_str().len() == name.as_str().len() && signs(own).eq(signs(name))
        });
        named.map(|(_, line)| line.as_bytes())
    }

    /// Each value of a parameter, decoded. Some servers take its name in any case, and some end the
    /// query at a `#`.
    pub fn query(&self, name: &str) -> Result<impl Iterator<Item = Vec<u8>>, Unreadable> {
        let (_, whole) = split_at_first(b'?', self.uri()?);
        let (before_fragment, _) = split_at_first(b'#', whole);
        let shorter = (before_fragment.len() < whole.len()).then_some(before_fragment);
        let pairs =
            shorter.into_iter().chain([whole]).flat_map(|it| it.split(|byte| *byte == b'&'));
        let pairs = pairs.map(|pair| split_at_first(b'=', pair));
        let named =
            pairs.filter(|(own, _)| form_decoded(own).eq_ignore_ascii_case(name.as_bytes()));
        Ok(named.map(|(_, value)| form_decoded(value)))
    }

    /// Each value of a cookie, without its quotes and decoded.
    pub fn cookies(&self, name: &str) -> impl Iterator<Item = Vec<u8>> {
        let pairs = self.header(&COOKIE).flat_map(|line| line.split(|byte| *byte == b';'));
        let pairs = pairs.map(|pair| split_at_first(b'=', pair));
        let named = pairs.filter(|(own, _)| own.trim_ascii().eq_ignore_ascii_case(name.as_bytes()));
        named.map(|(_, value)| percent_decode(&unquoted(value.trim_ascii())).collect())
    }

    /// The addresses in `X-Forwarded-For` for which the caller says that it is only a proxy. `None`
    /// is an entry that is no address.
    pub fn forwarded_by_caller(&self) -> Vec<Option<IpAddr>> {
        let entries = self.header(&FOR).flat_map(|line| line.split(|byte| *byte == b','));
        let entries = entries.filter(|entry| !entry.trim_ascii().is_empty());
        let mut hops: Vec<_> =
            entries.map(|entry| Some(Addresses::default().read(entry)?.address)).collect();
        if let Some(own) = hops.iter().rposition(|hop| *hop == Some(self.caller.address)) {
            hops.truncate(own);
        }
        hops
    }

    fn uri(&self) -> Result<&'a [u8], Unreadable> {
        self.told_by_proxy(&URI).ok_or(Unreadable::MissingHeader("X-Forwarded-Uri"))
    }

    /// If a caller sent the header too, the proxy's own line comes after.
    fn told_by_proxy(&self, name: &HeaderName) -> Option<&'a [u8]> {
        self.header(name).next_back()
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MissingHeader(name) => {
                write!(out, "a route needs the header {name}: have the proxy send it")
            }
            Self::Ambiguous => out.write_str("the request can be read in too many ways"),
        }
    }
}

impl std::error::Error for Unreadable {}

/// In lower case, without a port or a final dot.
pub fn normal_host(host: &[u8]) -> Vec<u8> {
    let name = match host.iter().rposition(|byte| matches!(byte, b':' | b']')) {
        Some(colon) if host[colon] == b':' => &host[..colon],
        _ => host,
    };
    name.strip_suffix(b".").unwrap_or(name).to_ascii_lowercase()
}

/// Without the sign, the second half is empty.
fn split_at_first(sign: u8, text: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = text.splitn(2, |byte| *byte == sign);
    (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
}

fn form_decoded(text: &[u8]) -> Vec<u8> {
    let spaced: Vec<u8> =
        text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
    percent_decode(&spaced).collect()
}

/// Within quotes, Python's frameworks read both `\141` and `\a` as `a`.
fn unquoted(value: &[u8]) -> Vec<u8> {
    let [b'"', inside @ .., b'"'] = value else { return value.into() };
    let (mut plain, mut rest) = (Vec::new(), inside);
    loop {
        let (byte, after) = match rest {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', after @ ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), after)
            }
            [b'\\', byte, after @ ..] | [byte, after @ ..] => (*byte, after),
            [] => return plain,
        };
        plain.push(byte);
        rest = after;
    }
}
