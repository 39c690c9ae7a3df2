//! The parts of Envoy's protocol that the gateway uses, described for gRPC reflection and for JSON.
//! envoy-types has the messages, but no description of them.

use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FileDescriptorProto, MethodDescriptorProto, ServiceDescriptorProto,
};
use std::sync::LazyLock;

pub static SCHEMA: LazyLock<DescriptorPool> = LazyLock::new(|| {
    // The global pool starts with Google's own types.
    let mut pool = DescriptorPool::global();
    pool.add_file_descriptor_proto(file()).expect("the description is complete");
    pool
});

/// Types from Envoy's other packages are in this one too, which neither encoding can tell.
fn file() -> FileDescriptorProto {
    let messages = [
        message(
            "RateLimitRequest",
            &[
                (1, "domain", "string"),
                (2, "descriptors", "repeated RateLimitDescriptor"),
                (3, "hits_addend", "uint32"),
            ],
        ),
        message(
            "RateLimitDescriptor",
            &[
                (1, "entries", "repeated Entry"),
                (2, "limit", "RateLimit"),
                (3, "hits_addend", "google.protobuf.UInt64Value"),
                (4, "is_negative_hits", "bool"),
            ],
        ),
        message("Entry", &[(1, "key", "string"), (2, "value", "string")]),
        message(
            "RateLimit",
            &[(1, "requests_per_unit", "uint32"), (2, "unit", "Unit"), (3, "name", "string")],
        ),
        message(
            "RateLimitResponse",
            &[
                (1, "overall_code", "Code"),
                (2, "statuses", "repeated DescriptorStatus"),
                (3, "response_headers_to_add", "repeated Entry"),
                (6, "dynamic_metadata", "google.protobuf.Struct"),
            ],
        ),
        message(
            "DescriptorStatus",
            &[
                (1, "code", "RateLimitResponse.Code"),
                (2, "current_limit", "RateLimit"),
                (3, "limit_remaining", "uint32"),
                (4, "duration_until_reset", "google.protobuf.Duration"),
            ],
        ),
    ];
    let method = MethodDescriptorProto {
        name: Some("ShouldRateLimit".into()),
        input_type: Some("RateLimitRequest".into()),
        output_type: Some("RateLimitResponse".into()),
        ..Default::default()
    };
    let imports = ["duration", "struct", "wrappers"];
    FileDescriptorProto {
        name: Some("envoy/service/ratelimit/v3/rls.proto".into()),
        package: Some("envoy.service.ratelimit.v3".into()),
        syntax: Some("proto3".into()),
        dependency: imports.map(|name| format!("google/protobuf/{name}.proto")).into(),
        message_type: messages.into(),
        service: vec![ServiceDescriptorProto {
            name: Some("RateLimitService".into()),
            method: vec![method],
            options: None,
        }],
        ..Default::default()
    }
}

/// Each field is its number, its name and its type.
fn message(name: &str, fields: &[(i32, &str, &str)]) -> DescriptorProto {
    let enumeration = match name {
        "RateLimit" => Some(enumeration("Unit", "UNKNOWN SECOND MINUTE HOUR DAY MONTH YEAR WEEK")),
        "RateLimitResponse" => Some(enumeration("Code", "UNKNOWN OK OVER_LIMIT")),
        _ => None,
    };
    DescriptorProto {
        name: Some(name.into()),
        field: fields.iter().map(field).collect(),
        enum_type: enumeration.into_iter().collect(),
        ..Default::default()
    }
}

fn field(&(number, name, written): &(i32, &str, &str)) -> FieldDescriptorProto {
    let (label, type_name) = match written.strip_prefix("repeated ") {
        Some(item) => (Label::Repeated, item),
        None => (Label::Optional, written),
    };
    let scalar = Type::from_str_name(&format!("TYPE_{}", type_name.to_ascii_uppercase()));
    FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        label: Some(label.into()),
        r#type: scalar.map(Into::into),
        type_name: scalar.is_none().then(|| type_name.into()),
        ..Default::default()
    }
}

/// The values are numbered from 0.
fn enumeration(name: &str, values: &str) -> EnumDescriptorProto {
    let value = |(name, number): (&str, i32)| EnumValueDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        options: None,
    };
    let value = values.split(' ').zip(0..).map(value).collect();
    EnumDescriptorProto { name: Some(name.into()), value, ..Default::default() }
}
