//! The lists in a route, for each of which a file may give one item alone.

use super::files::Fault;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;
use std::marker::PhantomData;

pub struct List<T>(pub Vec<T>);

pub type Texts = Spanned<List<String>>;

/// Tells a key with nothing after it from one that is left out. A list whose last item was deleted
/// must not come to mean every request.
pub fn not_null<'de, D, T>(from: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    T::deserialize(from).map(Some)
}

/// `parse` fails with the words that follow the text in the fault.
pub fn parse_each<T>(
    list: Option<&Texts>,
    parse: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<Vec<T>, Fault> {
    let Some(list) = list else { return Ok(Vec::new()) };
    if list.value.0.is_empty() {
        return Err(Fault::at(list, "an empty list could mean all or none: leave it out"));
    }
    let fault = |text, cause| Fault::at(list, format!("{text:?} {cause}"));
    list.value.0.iter().map(|text| parse(text.trim()).map_err(|it| fault(text, it))).collect()
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrMany(PhantomData)).map(Self)
    }
}

struct OneOrMany<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for OneOrMany<T> {
    type Value = Vec<T>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("one item or a list; put a number, true or false in quotes")
    }

    fn visit_unit<E>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        T::deserialize(StrDeserializer::new(text)).map(|item| vec![item])
    }

    fn visit_map<A: de::MapAccess<'de>>(self, fields: A) -> Result<Vec<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields)).map(|item| vec![item])
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}
