//! An item of a route's `match` or `except`.
//!
//! Servers read one request in different ways. So that no spelling gets round a limit, an item of
//! `match` holds if any reading fits it, and an item of `except` only if every reading does.

use super::files::Fault;
use super::lists::{Texts, not_null, parse_each};
use super::path_pattern::PathPattern;
use super::pattern::Pattern;
use super::visit::{Unreadable, Visit, normal_host};
use axum::http::HeaderName;
use ipnet::IpNet;
use serde::Deserialize;
use serde_saphyr::Spanned;
use std::collections::BTreeMap;
use std::net::IpAddr;

/// Those of HTTP and WebDAV, and those that caches add. Any other is far likelier to be a slip.
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE BAN \
    ACL BASELINE-CONTROL BIND CHECKIN CHECKOUT COPY LABEL LINK LOCK MERGE MKACTIVITY MKCALENDAR \
    MKCOL MKREDIRECTREF MKWORKSPACE MOVE ORDERPATCH PROPFIND PROPPATCH REBIND REPORT SEARCH \
    UNBIND UNCHECKOUT UNLINK UNLOCK UPDATE UPDATEREDIRECTREF VERSION-CONTROL \
    DEBUG M-SEARCH NOTIFY SUBSCRIBE TRACK UNSUBSCRIBE";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys such as `path` and `methods`")]
pub struct WrittenCondition {
    #[serde(default, deserialize_with = "not_null")]
    methods: Option<Texts>,
    #[serde(default, deserialize_with = "not_null")]
    hosts: Option<Texts>,
    #[serde(default, deserialize_with = "not_null")]
    path: Option<Texts>,
    #[serde(default, deserialize_with = "not_null")]
    headers: Option<Spanned<BTreeMap<String, Texts>>>,
    #[serde(default, deserialize_with = "not_null")]
    addresses: Option<Texts>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Match,
    Except,
}

/// It holds if each list that is not empty has an item that fits the request.
pub struct Condition {
    role: Role,
    methods: Vec<&'static str>,
    hosts: Vec<Pattern>,
    pub paths: Vec<PathPattern>,
    /// Each of these headers must have one of its values.
    headers: Vec<(HeaderName, Vec<Pattern>)>,
    networks: Vec<IpNet>,
    /// What `--check` shows. It is empty if the condition has no key.
    pub description: String,
}

impl Condition {
    pub fn new(written: &WrittenCondition, role: Role) -> Result<Self, Fault> {
        let parse_path = |text: &str| match role {
            Role::Match => PathPattern::parse(text).map(PathPattern::folded),
            Role::Except => PathPattern::parse(text),
        };
        Ok(Self {
            role,
            methods: parse_each(written.methods.as_ref(), parse_method)?,
            hosts: parse_each(written.hosts.as_ref(), parse_host)?,
            paths: parse_each(written.path.as_ref(), parse_path)?,
            headers: written.headers.as_ref().map_or(Ok(vec![]), |it| parse_headers(it, role))?,
            networks: parse_each(written.addresses.as_ref(), parse_network)?,
            description: written.description(),
        })
    }

    pub fn holds(&self, visit: &Visit) -> Result<bool, Unreadable> {
        Ok((self.networks.is_empty() || self.has_address(visit))
            && (self.hosts.is_empty() || self.hosts.iter().any(|host| host.matches(visit.host())))
            && self.headers.iter().all(|(name, values)| self.has_header(visit, name, values))
            && (self.methods.is_empty() || self.has_method(visit)?)
            && (self.paths.is_empty() || self.has_path(visit)?))
    }

    /// A balancer that nobody named as trusted passes for the caller of everything that it forwards.
    fn has_address(&self, visit: &Visit) -> bool {
        let is_listed = |address: IpAddr| self.networks.iter().any(|it| it.contains(&address));
        is_listed(visit.caller.address)
            && (self.role == Role::Match
                || visit.forwarded_by_caller().into_iter().all(|it| it.is_some_and(is_listed)))
    }

    fn has_header(&self, visit: &Visit, name: &HeaderName, values: &[Pattern]) -> bool {
        let is_listed = |line: &[u8]| !line.is_empty() && values.iter().any(|it| it.matches(line));
        let mut lines = visit.header_in_any_spelling(name);
        match self.role {
            Role::Match => lines.any(|line| is_listed(&line.to_ascii_lowercase())),
            Role::Except => visit.header(name).next().is_some() && lines.all(is_listed),
        }
    }

    fn has_method(&self, visit: &Visit) -> Result<bool, Unreadable> {
        let is_listed = |own: &[u8]| {
            self.methods.iter().any(|method| own.eq_ignore_ascii_case(method.as_bytes()))
        };
        let mut methods = visit.methods()?;
        Ok(match self.role {
            // Servers answer HEAD by running the code for GET.
            Role::Match => methods.any(|own| {
                is_listed(own) || (own.eq_ignore_ascii_case(b"HEAD") && is_listed(b"GET"))
            }),
            Role::Except => methods.all(is_listed),
        })
    }

    fn has_path(&self, visit: &Visit) -> Result<bool, Unreadable> {
        let is_listed = |reading: &Vec<u8>| self.paths.iter().any(|path| path.matches(reading));
        let readings = visit.paths()?;
        Ok(match self.role {
            Role::Match => readings.folded.iter().any(is_listed),
            Role::Except => readings.exact.iter().all(is_listed),
        })
    }
}

impl WrittenCondition {
    fn description(&self) -> String {
        let lists = [
            ("method", &self.methods),
            ("host", &self.hosts),
            ("path", &self.path),
            ("address", &self.addresses),
        ];
        let lists =
            lists.into_iter().filter_map(|(name, list)| Some((name.into(), list.as_ref()?)));
        let headers = self.headers.iter().flat_map(|headers| &headers.value);
        let headers = headers.map(|(name, values)| (format!("header {name}"), values));
        let parts = lists.chain(headers).map(|(name, list): (String, &Texts)| {
            format!("{name} {}", list.value.0.join(" or ")).escape_debug().to_string()
        });
        parts.collect::<Vec<_>>().join(", and ")
    }
}

fn parse_method(text: &str) -> Result<&'static str, &'static str> {
    METHODS.split(' ').find(|method| method.eq_ignore_ascii_case(text)).ok_or(
        "is not a method: write a list such as [GET, POST], or leave `methods` out for all of them",
    )
}

fn parse_host(text: &str) -> Result<Pattern, &'static str> {
    let is_allowed = |sign: char| sign.is_ascii_alphanumeric() || "-_.*:[]".contains(sign);
    if text.starts_with('.') {
        Err("is not a host: for a domain and all below it, write [example.com, '*.example.com']")
    } else if text.is_empty() || !text.chars().all(is_allowed) {
        Err("is not a host in ASCII, such as api.example.com, '*.example.com' or xn--bcher-kva.de")
    } else {
        Ok(Pattern::new(normal_host(text.as_bytes())))
    }
}

fn parse_headers(
    written: &Spanned<BTreeMap<String, Texts>>,
    role: Role,
) -> Result<Vec<(HeaderName, Vec<Pattern>)>, Fault> {
    if written.value.is_empty() {
        return Err(Fault::at(written, "`headers` is empty: write {x-plan: pro}, or leave it out"));
    }
    let parse_value = |text: &str| match role {
        _ if text.is_empty() => {
            Err("fits no request: for one without the header, put '*' in `except`")
        }
        Role::Match => Ok(Pattern::new(text.to_ascii_lowercase())),
        Role::Except => Ok(Pattern::new(text)),
    };
    let headers = written.value.iter().map(|(name, values)| {
        let fault = |_| Fault::at(values, format!("{name:?} is not the name of a header"));
        Ok((name.trim().parse().map_err(fault)?, parse_each(Some(values), parse_value)?))
    });
    headers.collect()
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let address = || text.parse().map(|it: IpAddr| it.to_canonical().into());
    text.parse().or_else(|_| address()).map_err(|_| "is not an address or a network")
}
