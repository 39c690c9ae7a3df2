//! `--check` with a request: the routes that would apply to it, and their keys.

use crate::rules::{Rules, Visit, visit};
use anyhow::{Context, bail, ensure};
use axum::http::{HeaderMap, HeaderName, Method};
use std::net::Ipv4Addr;
use weir_client::Addresses;

const USAGE: &str = "write a method, a URL and any headers, as in: POST /login 'X-Plan: pro'";

/// `words` are a method, a URL, and any header lines.
pub fn routes_of(words: &[String], rules: &Rules, addresses: &Addresses) -> anyhow::Result<String> {
    let headers = as_proxy_would_ask(words)?;
    let found = rules.routes.find(&Visit::new(&headers, Ipv4Addr::LOCALHOST.into(), addresses))?;
    if found.is_empty() {
        return Ok("no route applies\n".into());
    }
    let lines = found.iter().map(|(route, key)| {
        format!(
            "{}: takes {} from the key {key} under {}\n",
            route.name, route.cost, route.limit.text
        )
    });
    Ok(lines.collect())
}

fn as_proxy_would_ask(words: &[String]) -> anyhow::Result<HeaderMap> {
    let [method, url, lines @ ..] = words else { bail!(USAGE) };
    ensure!(method.parse::<Method>().is_ok(), "{method:?} is no method: {USAGE}");
    let mut headers = HeaderMap::new();
    for line in lines {
        let header = line.split_once(':').and_then(|(name, value)| {
            Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse().ok()?))
        });
        let (name, value) = header.with_context(|| format!("{line:?} is no header: {USAGE}"))?;
        headers.append(name, value);
    }
    let (host, uri) = host_and_uri(url);
    let fault = || format!("{url:?} is no URL");
    if !host.is_empty() {
        headers.append(visit::HOST, host.parse().with_context(fault)?);
    }
    headers.append(visit::URI, uri.parse().with_context(fault)?);
    headers.append(visit::METHOD, method.parse()?);
    Ok(headers)
}

/// As with curl, the scheme may be left out. So may the host.
fn host_and_uri(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or(url);
    rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()))
}
