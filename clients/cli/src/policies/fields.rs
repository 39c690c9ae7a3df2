//! The fields of the hash that has the shared policies.

use std::collections::BTreeMap;
use weir_core::limit::Name;
use weir_core::policy::Policy;

/// Names and limits as the hash has them, not yet checked.
pub type Fields = BTreeMap<Vec<u8>, Vec<u8>>;

/// What a field of the hash means, unless a node would ignore it.
pub fn policy(field: &[u8], limit: &[u8]) -> Option<(Name, Policy)> {
    let name = name_of(field)?;
    Policy::parse(&name, limit).ok().map(|policy| (name, policy))
}

pub fn name_of(field: &[u8]) -> Option<Name> {
    Name::parse(field).ok().filter(|name| name.as_str().as_bytes() == field)
}
