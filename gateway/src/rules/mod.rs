//! The rules in force, and how they are made from YAML files.

mod condition;
mod descriptors;
mod files;
mod key_part;
mod limit;
mod lists;
mod path_pattern;
mod pattern;
mod rate_limit;
mod readings;
mod routes;
pub mod visit;

pub use descriptors::Domain;
pub use files::Files;
pub use limit::{Limit, unit_word};
pub use rate_limit::{Charging, DEFAULT_HOLD_FOR, DescriptorRule};
pub use visit::Visit;

use descriptors::WrittenDescriptor;
use files::Fault;
use routes::{Routes, WrittenRoute};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;
use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct Rules {
    domains: BTreeMap<Vec<u8>, Domain>,
    pub routes: Routes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenFile {
    domain: Option<Spanned<String>>,
    descriptors: Option<Vec<Spanned<WrittenDescriptor>>>,
    routes: Option<Vec<Spanned<WrittenRoute>>>,
    /// envoyproxy/ratelimit allows it, and tools that write its files add it.
    #[serde(rename = "name")]
    _name: Option<IgnoredAny>,
}

impl Rules {
    /// An error names the file and the line, or a rule that can't work under `--no-module`.
    pub fn compile(files: &Files, no_module: bool) -> anyhow::Result<Self> {
        let mut rules = Self::default();
        files.for_each(|file| rules.add(file))?;
        if let Some(limit) = rules.limits().find(|limit| no_module && limit.has_warmup) {
            anyhow::bail!("the rule {:?} has a warmup, which needs the module", limit.label);
        }
        Ok(rules)
    }

    pub fn domain(&self, name: &[u8]) -> Option<&Domain> {
        self.domains.get(name)
    }

    /// Each rule's limit as Weir understands it, and the requests that each route applies to.
    pub fn listing(&self) -> String {
        let line = |limit: &Limit| format!("{}: {}\n", limit.label.escape_debug(), limit.text);
        let descriptors = self.descriptor_limits().map(line);
        let routes = self.routes.iter().map(|route| format!("{}{route}", line(&route.limit)));
        descriptors.chain(routes).collect()
    }

    fn descriptor_limits(&self) -> impl Iterator<Item = &Limit> {
        self.domains.values().flat_map(Domain::rules).map(|rule| &rule.limit)
    }

    fn limits(&self) -> impl Iterator<Item = &Limit> {
        self.descriptor_limits().chain(self.routes.iter().map(|route| &route.limit))
    }

    fn add(&mut self, file: Spanned<WrittenFile>) -> Result<(), Fault> {
        // A key starts with its route or its domain. Under one name, they could spend each other's.
        let clash = "is the name of both a route and a domain";
        match (&file.value.domain, &file.value.descriptors, &file.value.routes) {
            (None, Some(_), _) => return Err(Fault::at(&file, "descriptors need a `domain`")),
            (None, None, None) => return Err(Fault::at(&file, "write a `domain` or `routes`")),
            _ => {}
        }
        if let Some(name) = file.value.domain {
            if name.value.is_empty() {
                return Err(Fault::at(&name, "the domain is empty"));
            } else if self.routes.has(&name.value) {
                return Err(Fault::at(&name, format!("{:?} {clash}", name.value)));
            }
            let domain = self.domains.entry(name.value.clone().into());
            let domain = domain.or_insert_with(|| Domain::new(&name.value));
            domain.add(file.value.descriptors.unwrap_or_default())?;
        }
        for route in file.value.routes.unwrap_or_default() {
            let name = &route.value.name;
            if self.domains.contains_key(name.value.as_bytes()) {
                return Err(Fault::at(name, format!("{:?} {clash}", name.value)));
            }
            self.routes.add(route)?;
        }
        Ok(())
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (domains, routes) = (self.domains.len(), self.routes.iter().count());
        let descriptors = self.descriptor_limits().count();
        write!(out, "the rules: routes={routes} domains={domains} descriptors={descriptors}")
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use axum::http::{HeaderMap, HeaderValue};
    use weir_client::Addresses;
    use weir_harness::fuzz;

    const ROUTES: &str = include_str!("../../examples/rules/routes.yaml");
    pub const DESCRIPTORS: &str = include_str!("../../examples/rules/envoy.yaml");
    const OTHERS: &str = "domain: a\ndescriptors:\n- &one {key: k, value: 'v*', share_threshold: true, \
        rate_limit: {name: n, unit: day, requests_per_unit: 5}}\n- key: j\n  shadow_mode: true\n  \
        descriptors: [*one]\n  rate_limit: {unlimited: true, replaces: [{name: n}]}\n";

    pub fn compile(text: &[u8]) -> anyhow::Result<Rules> {
        Rules::compile(&Files::of("file", text), false)
    }

    #[test]
    fn a_fuzzed_file_gives_limits_that_the_core_reads_or_one_line_that_names_the_place() {
        fuzz(&[ROUTES, DESCRIPTORS, OTHERS], |text| match compile(text) {
            Ok(rules) => {
                for limit in rules.limits() {
                    weir_core::Limits::default().resolve(limit.text.as_bytes()).unwrap();
                }
                true
            }
            Err(error) => {
                let error = error.to_string();
                assert!(error.starts_with("file:") && !error.contains(char::is_control), "{error}");
                false
            }
        });
    }

    #[test]
    fn fuzzed_headers_choose_no_hash_tag_and_no_long_key() {
        let route = "routes: [{name: a, by: [address, host, path, 'header:x-user', \
            'query:b', 'cookie:c'], limit: 1/s}]";
        let rules = compile(route.as_bytes()).unwrap();
        fuzz(
            &[
                "/a;b/..%2F%6cogin?b=%7B#c",
                r#"c="\173"; c=d"#,
                "Shop.example.:443",
                "[2001:db8::1]:80, 10.0.0.1",
            ],
            |text| {
                let Ok(value) = HeaderValue::from_bytes(text) else { return false };
                let names =
                    ["x-forwarded-uri", "x-forwarded-host", "x-forwarded-for", "x-user", "cookie"];
                let headers =
                    HeaderMap::from_iter(names.map(|it| (it.parse().unwrap(), value.clone())));
                let addresses = Addresses::default().trusted_hops(1);
                let visit = Visit::new(&headers, [127, 0, 0, 1].into(), &addresses);
                let Ok(found) = rules.routes.find(&visit) else { return false };
                assert!(!found.is_empty());
                for (_, key) in found {
                    assert!(
                        key.starts_with("a:") && !key.contains('{') && key.len() < 1_500,
                        "{key}"
                    );
                }
                true
            },
        );
    }
}
