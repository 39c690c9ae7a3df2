//! The dynamic metadata of a response, in the shape that envoyproxy/ratelimit gives it. Envoy can
//! route by it, as to a model whose quota is not spent.

use super::request::{Descriptor, Request};
use super::verdicts::Verdicts;
use envoy_types::pb::google::protobuf::{self, ListValue, Struct, value::Kind};
use serde_json::{Map, Value, json};

pub fn dynamic_metadata(request: &Request, verdicts: &Verdicts) -> Struct {
    let mut fields = Map::new();
    fields.insert("domain".into(), String::from_utf8_lossy(&request.domain).into());
    fields.insert("descriptors".into(), request.descriptors.iter().map(describe).collect());
    if request.hits_addend > 0 {
        fields.insert("hitsAddend".into(), request.hits_addend.into());
    }
    let mut merged = Map::new();
    let passed = verdicts.iter().filter(|(_, verdict)| !verdict.is_over);
    for rule in passed.filter_map(|(item, _)| item.rule) {
        merge(&mut merged, &rule.metadata);
    }
    if !merged.is_empty() {
        fields.insert("metadata".into(), merged.into());
    }
    to_struct(fields)
}

fn describe(descriptor: &Descriptor) -> Value {
    let entries = descriptor.entries.iter().map(|entry| {
        String::from_utf8_lossy(&[&entry.key[..], b"=", &entry.value[..]].concat()).into_owned()
    });
    let mut described = json!({ "entries": entries.collect::<Vec<_>>() });
    if let Some(limit) = descriptor.limit {
        let (count, unit) = (limit.requests_per_unit, limit.unit().as_str_name());
        described["limit"] = format!("requests_per_unit:{count} unit:{unit}").into();
    }
    if let Some(hits) = descriptor.hits_addend {
        described["hitsAddend"] = hits.into();
    }
    described
}

/// Of two values under one name the earlier stays, unless both are maps.
fn merge(earlier: &mut Map<String, Value>, later: &Map<String, Value>) {
    for (name, value) in later {
        match (earlier.get_mut(name), value) {
            (None, _) => _ = earlier.insert(name.clone(), value.clone()),
            (Some(Value::Object(earlier)), Value::Object(later)) => merge(earlier, later),
            _ => {}
        }
    }
}

fn to_struct(fields: Map<String, Value>) -> Struct {
    Struct { fields: fields.into_iter().map(|(name, value)| (name, to_value(value))).collect() }
}

fn to_value(value: Value) -> protobuf::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.into_iter().map(to_value).collect() })
        }
        Value::Object(fields) => Kind::StructValue(to_struct(fields)),
    };
    protobuf::Value { kind: Some(kind) }
}
