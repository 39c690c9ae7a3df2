//! JSON lines. Only the objects on the way to a field are read, and other values are passed over.

use super::{Fields, Names};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::BTreeMap;

type Object<'a> = BTreeMap<String, &'a RawValue>;

pub fn fields<'a>(line: &'a [u8], names: &Names) -> Result<Fields<'a>, &'static str> {
    let object: Object = serde_json::from_slice(line).map_err(|_| "it is not one JSON object")?;
    Ok(names.choices.each_ref().map(|names| names.iter().find_map(|name| field(&object, name))))
}

/// In `request.ip`, the dot may lead into an object or be part of a member's name.
fn field<'a>(object: &Object<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    object.iter().find_map(|(member, value)| {
        let (start, rest) = name.split_at_checked(member.len())?;
        if !start.eq_ignore_ascii_case(member) {
            return None;
        }
        match rest {
            "" => text_of(value),
            _ => field(&serde_json::from_str(value.get()).ok()?, rest.strip_prefix('.')?),
        }
    })
}

/// A string without its quotes and escapes, or any other value as it is written. `None` for null.
fn text_of(value: &RawValue) -> Option<Cow<'_, [u8]>> {
    match value.get().as_bytes() {
        b"null" => None,
        string @ [b'"', ..] => {
            Some(serde_json::from_slice::<String>(string).ok()?.into_bytes().into())
        }
        other => Some(other.into()),
    }
}
