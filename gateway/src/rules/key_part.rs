//! An item of a route's `by`, and its values in a request.

use super::condition::Condition;
use super::visit::{Unreadable, Visit};
use axum::http::HeaderName;
use axum::http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use std::borrow::Cow;
use weir_client::{hashed, key_for};

/// The schemes of `Authorization` that are not usually written with just one capital.
const SCHEMES: [&str; 7] =
    ["ApiKey", "Api-Key", "AWS4-HMAC-SHA256", "DPoP", "JWT", "NTLM", "OAuth"];

pub enum KeyPart {
    Address,
    Host,
    Method,
    Path,
    /// A named segment of the route's `path`.
    Segment(String),
    Header {
        name: HeaderName,
        is_secret: bool,
    },
    Query {
        name: String,
        is_secret: bool,
    },
    Cookie(String),
}

impl KeyPart {
    /// `conditions` is the route's `match`.
    pub fn parse(text: &str, conditions: &[Condition]) -> Result<Self, &'static str> {
        const FAULT: &str = "is not address, host, method, path, path:NAME, header:NAME, \
            secret:NAME, query:NAME, secret:query:NAME or cookie:NAME";
        let words: Vec<_> = text.split(':').map(str::trim).collect();
        let (name, kinds) = words.split_last().filter(|(name, _)| !name.is_empty()).ok_or(FAULT)?;
        let header =
            |is_secret| Ok(Self::Header { name: name.parse().map_err(|_| FAULT)?, is_secret });
        let name = name.to_string();
        match (&kinds.join(":").to_ascii_lowercase()[..], &name.to_ascii_lowercase()[..]) {
            ("", "address") => Ok(Self::Address),
            ("", "host") => Ok(Self::Host),
            ("", "method") => Ok(Self::Method),
            ("", "path") => Ok(Self::Path),
            ("path", _) if is_in_every_path(&name, conditions) => Ok(Self::Segment(name)),
            ("path", _) => {
                Err("needs a segment of that name, such as {id}, in every path of `match`")
            }
            ("header", _) => header(false),
            ("secret", _) => header(true),
            ("query", _) => Ok(Self::Query { name, is_secret: false }),
            ("secret:query", _) => Ok(Self::Query { name, is_secret: true }),
            ("cookie" | "secret:cookie", _) => Ok(Self::Cookie(name)),
            _ => Err(FAULT),
        }
    }

    /// Calls `found` with each value that a server may see. An empty one is a value that is missing.
    pub fn for_each_value(
        &self,
        visit: &Visit,
        conditions: &[Condition],
        mut found: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        match self {
            Self::Address => found(visit.caller.network.as_bytes()),
            Self::Host => found(visit.host()),
            Self::Method => visit.methods()?.try_for_each(|method| {
                let method = method.to_ascii_uppercase();
                found(if method == b"HEAD" { b"GET" } else { &method })
            }),
            Self::Path => visit.paths()?.folded.iter().try_for_each(|reading| {
                // Only the root keeps its final slash.
                found(&reading[..(reading.len() - 1).max(1)])
            }),
            Self::Segment(name) => visit.paths()?.folded.iter().try_for_each(|reading| {
                let paths = conditions.iter().flat_map(|condition| &condition.paths);
                paths.filter_map(|path| path.segment(name, reading)).try_for_each(&mut found)
            }),
            Self::Header { name, .. } if name == AUTHORIZATION || name == PROXY_AUTHORIZATION => {
                visit.header(name).try_for_each(|line| found(&normal_credentials(line)))
            }
            Self::Header { name, .. } => visit.header_in_any_spelling(name).try_for_each(found),
            Self::Query { name, .. } => visit.query(name)?.try_for_each(|value| found(&value)),
            Self::Cookie(name) => visit.cookies(name).try_for_each(|value| found(&value)),
        }
    }

    /// `key` with one of this part's values after it.
    pub fn append(&self, key: &str, value: &[u8], visit: &Visit) -> String {
        match self {
            Self::Header { .. } | Self::Query { .. } | Self::Cookie(_) if value.is_empty() => {
                // Two parts, so that no value can pose as an address and spend its quota.
                visit.caller.key(key)
            }
            Self::Header { is_secret: true, .. }
            | Self::Query { is_secret: true, .. }
            | Self::Cookie(_) => key_for(key, [hashed(value)]),
            _ => key_for(key, [value]),
        }
    }
}

fn is_in_every_path(name: &str, conditions: &[Condition]) -> bool {
    let has_it = |condition: &Condition| {
        !condition.paths.is_empty() && condition.paths.iter().all(|path| path.has_segment(name))
    };
    !conditions.is_empty() && conditions.iter().all(has_it)
}

/// Servers take the scheme in any case, and any space after it. This gives the usual spelling.
fn normal_credentials(line: &[u8]) -> Cow<'_, [u8]> {
    let Some(space) = line.iter().position(u8::is_ascii_whitespace) else { return line.into() };
    let (scheme, credentials) = line.split_at(space);
    let mut normal = match SCHEMES.iter().find(|it| scheme.eq_ignore_ascii_case(it.as_bytes())) {
        Some(usual) => usual.as_bytes().to_vec(),
        None => scheme.to_ascii_lowercase(),
    };
    if let Some(first) = normal.first_mut() {
        first.make_ascii_uppercase();
    }
    normal.push(b' ');
    normal.extend(credentials.trim_ascii());
    normal.into()
}
