//! The routes of `/auth`: which requests each applies to, and the key that it counts them under.

use super::files::Fault;
use super::limit::Limit;
use super::pattern::Pattern;
use super::visit::{MissingHeader, Visit, normal_host, normal_path};
use axum::http::{HeaderName, Method};
use ipnet::IpNet;
use serde::de::value::SeqAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;
use std::borrow::Cow;
use std::net::IpAddr;
use weir_client::{hashed, key_for};
use weir_core::limit::{MAX_COUNT, Name};

/// One call takes this many keys, and every route may apply to a request.
const MOST_ROUTES: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenRoute {
    pub name: Spanned<String>,
    r#match: Option<WrittenCondition>,
    except: Option<Spanned<WrittenCondition>>,
    by: Option<Spanned<Texts>>,
    limit: Spanned<String>,
    cost: Option<Spanned<u64>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCondition {
    #[serde(default, deserialize_with = "not_null")]
    methods: Option<Spanned<Texts>>,
    #[serde(default, deserialize_with = "not_null")]
    hosts: Option<Spanned<Texts>>,
    #[serde(default, deserialize_with = "not_null")]
    path: Option<Spanned<Texts>>,
    #[serde(default, deserialize_with = "not_null")]
    addresses: Option<Spanned<Texts>>,
}

/// A list, or one text that stands for a list of one.
struct Texts(Vec<String>);

#[derive(Default)]
pub struct Routes(Vec<Route>);

pub struct Route {
    name: String,
    pub limit: Limit,
    pub cost: u64,
    condition: Condition,
    exception: Option<Condition>,
    by: Vec<KeyPart>,
}

/// It holds if each list that is not empty has an item that fits the request.
struct Condition {
    methods: Vec<Method>,
    hosts: Vec<Pattern>,
    paths: Vec<Pattern>,
    networks: Vec<IpNet>,
}

enum KeyPart {
    Address,
    Host,
    Method,
    Path,
    Header(HeaderName),
    Secret(HeaderName),
}

impl Routes {
    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.iter()
    }

    pub fn has(&self, name: &str) -> bool {
        self.iter().any(|route| route.name == name)
    }

    pub fn add(&mut self, written: Spanned<WrittenRoute>) -> Result<(), Fault> {
        let name = &written.value.name;
        if self.has(&name.value) {
            return Err(Fault::at(name, format!("the route {:?} is there twice", name.value)));
        } else if self.0.len() == MOST_ROUTES {
            return Err(Fault::at(&written, format!("there are over {MOST_ROUTES} routes")));
        }
        self.0.push(Route::new(written.value)?);
        Ok(())
    }

    /// Every route that applies, with its key.
    pub fn find(&self, visit: &Visit) -> Result<Vec<(&Route, String)>, MissingHeader> {
        let mut found = Vec::new();
        for route in self.iter() {
            let is_excepted = || route.exception.as_ref().map_or(Ok(false), |it| it.holds(visit));
            if route.condition.holds(visit)? && !is_excepted()? {
                found.push((route, route.key(visit)?));
            }
        }
        Ok(found)
    }
}

impl Route {
    fn new(written: WrittenRoute) -> Result<Self, Fault> {
        let name = &written.name.value;
        // With a colon in it, a name could be another route's name and a caller's text.
        if name.contains(':') || Name::parse(name.as_bytes()).is_err() {
            let fault =
                format!("the name {name:?} is not 1 to 64 letters, digits, `_`, `.` or `-`");
            return Err(Fault::at(&written.name, fault));
        }
        if let Some(cost) = written.cost.as_ref().filter(|cost| cost.value > MAX_COUNT) {
            return Err(Fault::at(cost, format!("the cost is over {MAX_COUNT}")));
        }
        let mut exception = None;
        if let Some(except) = &written.except {
            let condition = Condition::new(&except.value)?;
            if condition.always_holds() {
                return Err(Fault::at(except, "an empty `except` would exempt every request"));
            }
            exception = Some(condition);
        }
        let limit = Limit::parse(&written.limit.value, name, name, false);
        let by = written.by.filter(|by| !by.value.0.is_empty());
        Ok(Self {
            limit: limit.map_err(|fault| Fault::at(&written.limit, fault))?,
            cost: written.cost.map_or(1, |cost| cost.value),
            condition: Condition::new(&written.r#match.unwrap_or_default())?,
            exception,
            by: parse_each(&by, KeyPart::parse)?,
            name: written.name.value,
        })
    }

    fn key(&self, visit: &Visit) -> Result<String, MissingHeader> {
        let address = visit.caller.network.as_bytes();
        let mut parts = Vec::<Cow<[u8]>>::new();
        for part in &self.by {
            match part {
                KeyPart::Address => parts.push(address.into()),
                KeyPart::Host => parts.push(visit.host[..].into()),
                KeyPart::Method => parts.push(visit.method()?.into()),
                KeyPart::Path => parts.push(visit.path()?.into()),
                KeyPart::Header(name) | KeyPart::Secret(name) => {
                    match (visit.headers.get(name).filter(|value| !value.is_empty()), part) {
                        (Some(value), KeyPart::Header(_)) => parts.push(value.as_bytes().into()),
                        (Some(value), _) => parts.push(hashed(value).into_bytes().into()),
                        // Two parts, so that no header can pose as an address and spend its quota.
                        (None, _) => parts.extend([b"address".into(), address.into()]),
                    }
                }
            }
        }
        Ok(key_for(&self.name, parts))
    }
}

impl Condition {
    fn new(written: &WrittenCondition) -> Result<Self, Fault> {
        Ok(Self {
            methods: parse_each(&written.methods, |text| {
                text.to_ascii_uppercase().parse().ok().filter(|_| text != "*").ok_or("a method")
            })?,
            hosts: parse_each(&written.hosts, |text| match text.contains(['/', ' ', ',']) {
                true => Err("a host, such as api.example.com or *.example.com"),
                false => Ok(Pattern::new(normal_host(text.as_bytes()))),
            })?,
            paths: parse_each(&written.path, |text| {
                match text.starts_with(['/', '*']) && !text.contains(['?', '#']) {
                    true => Ok(Pattern::new(normal_path(text.as_bytes()))),
                    false => Err("a path that starts with a slash and has no query"),
                }
            })?,
            networks: parse_each(&written.addresses, |text| {
                let address = || text.parse().map(|it: IpAddr| it.to_canonical().into());
                text.parse().or_else(|_| address()).map_err(|_| "an address or a network")
            })?,
        })
    }

    fn always_holds(&self) -> bool {
        self.methods.len() + self.hosts.len() + self.paths.len() + self.networks.len() == 0
    }

    fn holds(&self, visit: &Visit) -> Result<bool, MissingHeader> {
        let Self { methods, hosts, paths, networks } = self;
        let has_method = |own| methods.iter().any(|method| method.as_str().as_bytes() == own);
        // A request for `/api/` has lost its last slash, and is still under `/api/*`.
        let has_path = |own: &[u8]| {
            let as_folder = [own, b"/"].concat();
            paths.iter().any(|path| path.matches(own) || path.matches(&as_folder))
        };
        Ok((networks.is_empty() || networks.iter().any(|it| it.contains(&visit.caller.address)))
            && (hosts.is_empty() || hosts.iter().any(|host| host.matches(&visit.host)))
            && (methods.is_empty() || has_method(visit.method()?))
            && (paths.is_empty() || has_path(visit.path()?)))
    }
}

impl KeyPart {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (text, wanted) =
            (text.to_ascii_lowercase(), "address, host, method, path, header:NAME or secret:NAME");
        let header = |name: &str| name.trim().parse().map_err(|_| wanted);
        match text.split_once(':').map_or((&text[..], None), |(kind, name)| (kind, Some(name))) {
            ("address", None) => Ok(Self::Address),
            ("host", None) => Ok(Self::Host),
            ("method", None) => Ok(Self::Method),
            ("path", None) => Ok(Self::Path),
            ("header", Some(name)) => header(name).map(Self::Header),
            ("secret", Some(name)) => header(name).map(Self::Secret),
            _ => Err(wanted),
        }
    }
}

/// `parse` fails with the words for what it wanted.
fn parse_each<T>(
    list: &Option<Spanned<Texts>>,
    parse: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<Vec<T>, Fault> {
    let Some(list) = list else { return Ok(Vec::new()) };
    if list.value.0.is_empty() {
        return Err(Fault::at(list, "an empty list could mean all or none: leave it out"));
    }
    let fault = |text, wanted| Fault::at(list, format!("{text:?} is not {wanted}"));
    list.value.0.iter().map(|text| parse(text.trim()).map_err(|it| fault(text, it))).collect()
}

/// A list whose last item was deleted must not come to mean every request.
fn not_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Spanned<Texts>>, D::Error> {
    Spanned::deserialize(from).map(Some)
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;

        impl<'de> de::Visitor<'de> for OneOrMany {
            type Value = Texts;

            fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str("a text or a list of texts")
            }

            fn visit_str<E>(self, text: &str) -> Result<Texts, E> {
                Ok(Texts(vec![text.into()]))
            }

            fn visit_unit<E>(self) -> Result<Texts, E> {
                Ok(Texts(Vec::new()))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Texts, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(Texts)
            }
        }

        deserializer.deserialize_any(OneOrMany)
    }
}
