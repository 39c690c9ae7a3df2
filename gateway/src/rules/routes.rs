//! The routes of `/auth`: which requests each applies to, and the keys that it counts them under.

use super::condition::{Condition, Role, WrittenCondition};
use super::files::Fault;
use super::key_part::KeyPart;
use super::limit::Limit;
use super::lists::{List, Texts, not_null, parse_each};
use super::visit::{Unreadable, Visit};
use serde::Deserialize;
use serde_saphyr::Spanned;
use std::fmt;
use weir_core::limit::{MAX_COUNT, Name};

/// One call takes this many keys, and every route may apply to a request.
const MOST_KEYS: usize = 1_000;
/// A request has several keys in a route only if it can be read in several ways.
const MOST_KEYS_IN_A_ROUTE: usize = 32;

type WrittenConditions = Spanned<List<WrittenCondition>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenRoute {
    pub name: Spanned<String>,
    #[serde(default, deserialize_with = "not_null")]
    r#match: Option<WrittenConditions>,
    except: Option<WrittenConditions>,
    #[serde(default, deserialize_with = "not_null")]
    by: Option<Texts>,
    limit: Spanned<String>,
    cost: Option<Spanned<u64>>,
}

#[derive(Default)]
pub struct Routes(Vec<Route>);

pub struct Route {
    pub name: String,
    pub limit: Limit,
    pub cost: u64,
    /// One of them must hold, unless there is none.
    conditions: Vec<Condition>,
    exceptions: Vec<Condition>,
    by: Vec<KeyPart>,
    by_as_written: Vec<String>,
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
        } else if self.0.len() == MOST_KEYS {
            return Err(Fault::at(&written, format!("there are over {MOST_KEYS} routes")));
        }
        self.0.push(Route::new(written.value)?);
        Ok(())
    }

    /// Every key that the request counts under, with its route.
    pub fn find(&self, visit: &Visit) -> Result<Vec<(&Route, String)>, Unreadable> {
        let mut found = Vec::new();
        for route in self.iter() {
            let is_matched = route.conditions.is_empty() || any_holds(&route.conditions, visit)?;
            if is_matched && !any_holds(&route.exceptions, visit)? {
                found.extend(route.keys(visit)?.into_iter().map(|key| (route, key)));
            }
        }
        if found.len() > MOST_KEYS { Err(Unreadable::Ambiguous) } else { Ok(found) }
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
        if let Some(by) = written.by.as_ref().filter(|by| by.value.0.is_empty()) {
            let fault = "`by` is empty: write [address], or leave it out for one count in all";
            return Err(Fault::at(by, fault));
        }
        let limit = Limit::parse(&written.limit.value, name, name, false)
            .map_err(|fault| Fault::at(&written.limit, fault))?;
        if limit.is_concurrent {
            let fault = "a route never sees a request end, so `concurrent` needs Envoy's holds";
            return Err(Fault::at(&written.limit, fault));
        }
        let conditions = parse_conditions(written.r#match.as_ref(), Role::Match)?;
        Ok(Self {
            limit,
            cost: written.cost.map_or(1, |cost| cost.value),
            exceptions: parse_conditions(written.except.as_ref(), Role::Except)?,
            by: parse_each(written.by.as_ref(), |text| KeyPart::parse(text, &conditions))?,
            by_as_written: written.by.map_or(Vec::new(), |by| by.value.0),
            conditions,
            name: written.name.value,
        })
    }

    /// Of a parameter that comes twice, one server takes the first and another the last. So a
    /// request counts under every value that it may be taken to have.
    fn keys(&self, visit: &Visit) -> Result<Vec<String>, Unreadable> {
        let mut keys = vec![self.name.clone()];
        for part in &self.by {
            let starts = std::mem::take(&mut keys);
            part.for_each_value(visit, &self.conditions, |value| {
                for key in starts.iter().map(|start| part.append(start, value, visit)) {
                    if !keys.contains(&key) {
                        keys.push(key);
                    }
                }
                if keys.len() > MOST_KEYS_IN_A_ROUTE { Err(Unreadable::Ambiguous) } else { Ok(()) }
            })?;
            if keys.is_empty() {
                keys.extend(starts.iter().map(|start| part.append(start, b"", visit)));
            }
        }
        Ok(keys)
    }
}

impl fmt::Display for Route {
    /// The lines that `--check` shows below the route's limit.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.conditions.is_empty() {
            writeln!(out, "  match: every request")?;
        }
        for condition in &self.conditions {
            writeln!(out, "  match: {}", condition.description)?;
        }
        for exception in &self.exceptions {
            writeln!(out, "  except: {}", exception.description)?;
        }
        if self.cost != 1 {
            writeln!(out, "  cost: {}", self.cost)?;
        }
        match &self.by_as_written[..] {
            [] => writeln!(out, "  by: one count for all callers"),
            parts => writeln!(out, "  by: {}", parts.join(", ").escape_debug()),
        }
    }
}

fn any_holds(conditions: &[Condition], visit: &Visit) -> Result<bool, Unreadable> {
    for condition in conditions {
        if condition.holds(visit)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn parse_conditions(
    written: Option<&WrittenConditions>,
    role: Role,
) -> Result<Vec<Condition>, Fault> {
    let Some(written) = written else { return Ok(Vec::new()) };
    let conditions = written.value.0.iter().map(|item| Condition::new(item, role));
    let conditions = conditions.collect::<Result<Vec<_>, _>>()?;
    let has_empty_item = conditions.iter().any(|condition| condition.description.is_empty());
    match role {
        Role::Match if has_empty_item || conditions.is_empty() => Err(Fault::at(
            written,
            "`match` is empty: give it a key such as `path`, or leave it out for every request",
        )),
        Role::Except if has_empty_item => {
            Err(Fault::at(written, "an empty `except` would exempt every request"))
        }
        _ => Ok(conditions),
    }
}
