//! JSON lines. Only the fields that are needed are picked out, which is much faster than building
//! each line's tree.

use super::{Fields, Names};
use serde::Deserializer as _;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;
use std::borrow::Cow;

pub fn fields<'a>(line: &'a [u8], names: &Names) -> Result<Fields<'a>, &'static str> {
    let mut found = Fields::default();
    let picker = Picker { names, path: b"", found: &mut found };
    picker.pick_from(line).map_err(|_| "it is not one JSON object")?;
    Ok(found)
}

/// Looks through one object.
struct Picker<'p, 'a> {
    names: &'p Names,
    /// The way to the object, such as `request.`, with which the names of its fields begin.
    path: &'p [u8],
    found: &'p mut Fields<'a>,
}

impl<'a> Picker<'_, 'a> {
    fn pick_from(self, object: &'a [u8]) -> serde_json::Result<()> {
        let mut input = Deserializer::from_slice(object);
        input.deserialize_map(self)?;
        input.end()
    }

    /// For each of the names that lead to or through `member`: its field, and the whole name.
    fn names_with<'n>(
        names: &'n Names,
        path: &'n [u8],
        member: &'n [u8],
    ) -> impl Iterator<Item = (usize, &'n [u8])> {
        names.all.iter().map(|(field, name)| (*field, name.as_bytes())).filter(move |(_, name)| {
            let end = path.len() + member.len();
            matches!(name.get(end), None | Some(b'.'))
                && name.get(path.len()..end).is_some_and(|part| part.eq_ignore_ascii_case(member))
                && name[..path.len()].eq_ignore_ascii_case(path)
        })
    }
}

impl<'a> Visitor<'a> for Picker<'_, 'a> {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<(), M::Error> {
        let Self { names, path, found } = self;
        while let Some(member) = object.next_key_seed(MemberName)? {
            let mut wanted = Self::names_with(names, path, &member).peekable();
            if wanted.peek().is_none() {
                object.next_value::<IgnoredAny>()?;
                continue;
            }
            let (value, end): (&RawValue, _) = (object.next_value()?, path.len() + member.len());
            for (field, name) in wanted {
                match name.get(..=end) {
                    None => found[field] = found[field].take().or_else(|| text_of(value)),
                    // If the value is no object, the field stays missing.
                    Some(path) => {
                        _ = Picker { names, path, found }.pick_from(value.get().as_bytes())
                    }
                }
            }
        }
        Ok(())
    }
}

/// Reads a member's name as bytes, which spares it the check for UTF-8.
struct MemberName;

impl<'a> DeserializeSeed<'a> for MemberName {
    type Value = Cow<'a, [u8]>;

    fn deserialize<D: serde::Deserializer<'a>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_bytes(self)
    }
}

impl<'a> Visitor<'a> for MemberName {
    type Value = Cow<'a, [u8]>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a name")
    }

    fn visit_borrowed_bytes<E>(self, name: &'a [u8]) -> Result<Self::Value, E> {
        Ok(name.into())
    }

    /// For a name that had escapes.
    fn visit_bytes<E>(self, name: &[u8]) -> Result<Self::Value, E> {
        Ok(name.to_vec().into())
    }
}

/// A string without its quotes and escapes, or any other value as it is written. `None` for null.
fn text_of(value: &RawValue) -> Option<Cow<'_, [u8]>> {
    match value.get().as_bytes() {
        b"null" => None,
        [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => Some(plain.into()),
        escaped @ [b'"', ..] => {
            Some(serde_json::from_slice::<String>(escaped).ok()?.into_bytes().into())
        }
        other => Some(other.into()),
    }
}
