//! The request that a proxy asks `/auth` about, in the form in which routes compare it.

use axum::http::HeaderMap;
use percent_encoding::percent_decode;
use std::fmt;
use weir_client::Caller;

pub struct Visit<'a> {
    pub headers: &'a HeaderMap,
    pub caller: Caller,
    /// Empty for a request that names no host, as HTTP/1.0 allows.
    pub host: Vec<u8>,
    method: Option<Vec<u8>>,
    path: Option<Vec<u8>>,
}

/// A header that a route needs and the proxy doesn't send. To guess would switch the route off.
pub struct MissingHeader(&'static str);

impl<'a> Visit<'a> {
    pub fn new(headers: &'a HeaderMap, caller: Caller) -> Self {
        // If a caller sent the header too, the proxy's own line comes after.
        let last = |name| headers.get_all(name).iter().next_back().map(|line| line.as_bytes());
        Self {
            headers,
            caller,
            host: last("x-forwarded-host").map(normal_host).unwrap_or_default(),
            method: last("x-forwarded-method").map(<[u8]>::to_ascii_uppercase),
            path: last("x-forwarded-uri").map(normal_path),
        }
    }

    pub fn method(&self) -> Result<&[u8], MissingHeader> {
        self.method.as_deref().ok_or(MissingHeader("X-Forwarded-Method"))
    }

    pub fn path(&self) -> Result<&[u8], MissingHeader> {
        self.path.as_deref().ok_or(MissingHeader("X-Forwarded-Uri"))
    }
}

impl fmt::Display for MissingHeader {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "a route needs the header {}: have the proxy send it", self.0)
    }
}

/// In lower case, without a port or a final dot.
pub fn normal_host(host: &[u8]) -> Vec<u8> {
    let name = match host.iter().rposition(|byte| matches!(byte, b':' | b']')) {
        Some(colon) if host[colon] == b':' => &host[..colon],
        _ => host,
    };
    name.strip_suffix(b".").unwrap_or(name).to_ascii_lowercase()
}

/// Decoded, and without a query, a final slash, or segments that are empty, `.` or `..`.
pub fn normal_path(uri: &[u8]) -> Vec<u8> {
    let encoded = uri.split(|byte| matches!(byte, b'?' | b'#')).next().unwrap_or_default();
    let decoded: Vec<u8> = percent_decode(encoded).collect();
    let mut segments = Vec::new();
    for segment in decoded.split(|byte| *byte == b'/') {
        match segment {
            b"" | b"." => {}
            b".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    [b"/", &segments.join(&b'/')[..]].concat()
}
