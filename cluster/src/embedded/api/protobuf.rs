//! Reads a protobuf body as the JSON that its sender would otherwise have sent.
//!
//! `protobuf.json` has the fields of each message by number, as `[KEY, SHAPE]`. It is made from the
//! types of Kubernetes 1.37 by `scripts/protobuf-fields`. A field with an empty key is inlined. A
//! shape is a message's name or one of those in `read`, after `[]` for a list, `{}` for a map or
//! `?` for a value that is left out when it is zero.

use std::collections::HashMap;
use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use prost::encoding::decode_varint;
use serde_json::{Map, Value};

use crate::embedded::failure::{Failure, Result};

type Schema = HashMap<u64, (&'static str, &'static str)>;

static MESSAGES: LazyLock<HashMap<&str, Schema>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("protobuf.json")).expect("a test reads the table")
});

/// The deepest nesting of messages, which is the same as for a JSON body.
const DEEPEST: u32 = 128;

pub(super) fn decode(body: &[u8]) -> Result<Value> {
    let malformed = || Failure::bad_request("the body is not valid protobuf");
    let envelope = body.strip_prefix(b"k8s\0").and_then(Fields::of);
    let envelope = envelope.ok_or_else(malformed)?;
    let names = Fields::of(envelope.get(1).bytes).ok_or_else(malformed)?;
    let [api_version, kind] = [1, 2].map(|number| String::from_utf8_lossy(names.get(number).bytes));
    let schema = schema(&api_version, &kind).ok_or_else(|| {
        Failure::unsupported_media(format!(
            "a {kind} of {api_version} has no protobuf form: send application/json"
        ))
    })?;
    message(schema, envelope.get(2).bytes, DEEPEST)
        .map(Value::Object)
        .ok_or_else(malformed)
}

fn schema(api_version: &str, kind: &str) -> Option<&'static Schema> {
    let (group, version) = match api_version.split_once('/') {
        _ if kind == "DeleteOptions" => ("meta", "v1"),
        // Cluster Autoscaler sends the older version, which a real server still takes.
        Some(("policy", "v1beta1")) if kind == "Eviction" => ("policy", "v1"),
        Some((group, version)) => (group.split('.').next()?, version),
        None => ("core", api_version),
    };
    MESSAGES.get(&*format!("{group}/{version}.{kind}"))
}

#[derive(Clone, Copy, Default)]
struct Field<'a> {
    number: u64,
    int: u64,
    bytes: &'a [u8],
}

struct Fields<'a>(Vec<Field<'a>>);

impl<'a> Fields<'a> {
    fn of(mut rest: &'a [u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while !rest.is_empty() {
            let tag = decode_varint(&mut rest).ok()?;
            let (int, length) = match tag & 7 {
                0 => (decode_varint(&mut rest).ok()?, 0),
                1 => (0, 8),
                2 => (0, decode_varint(&mut rest).ok()?.try_into().ok()?),
                _ => return None,
            };
            fields.push(Field {
                number: tag >> 3,
                int,
                bytes: rest.split_off(..length)?,
            });
        }
        Some(Self(fields))
    }

    /// A field that is missing is zero.
    fn get(&self, number: u64) -> Field<'a> {
        let found = self.0.iter().rfind(|field| field.number == number);
        found.copied().unwrap_or_default()
    }
}

fn message(schema: &Schema, bytes: &[u8], depth: u32) -> Option<Map<String, Value>> {
    let mut object = Map::new();
    let depth = depth.checked_sub(1)?;
    for field in Fields::of(bytes)?.0 {
        let Some(&(key, shape)) = schema.get(&field.number) else {
            continue;
        };
        if key.is_empty() {
            object.extend(message(MESSAGES.get(shape)?, field.bytes, depth)?);
        } else if let Some(item) = shape.strip_prefix("[]") {
            let list = object.entry(key).or_insert(Value::Array(Vec::new()));
            list.as_array_mut()?.push(read(item, field, depth)?);
        } else if let Some(item) = shape.strip_prefix("{}") {
            let entry = Fields::of(field.bytes)?;
            let map = object.entry(key);
            let name = str::from_utf8(entry.get(1).bytes).ok()?;
            let map = map.or_insert(Map::new().into()).as_object_mut()?;
            map.insert(name.into(), read(item, entry.get(2), depth)?);
        } else {
            match read(shape, field, depth)? {
                Value::Null => {}
                value => {
                    object.insert(key.into(), value);
                }
            }
        }
    }
    Some(object)
}

fn read(shape: &str, field: Field<'_>, depth: u32) -> Option<Value> {
    let is_zero = field.int == 0 && field.bytes.is_empty();
    let parts = || Fields::of(field.bytes);
    Some(match shape {
        "?text" | "?int" | "?bool" | "time" | "micro-time" | "json" if is_zero => Value::Null,
        "text" | "?text" => str::from_utf8(field.bytes).ok()?.into(),
        "int" | "?int" => field.int.cast_signed().into(),
        "bool" | "?bool" => (field.int != 0).into(),
        "float" => f64::from_le_bytes(field.bytes.try_into().ok()?).into(),
        "bytes" => BASE64_STANDARD.encode(field.bytes).into(),
        "quantity" => read("text", parts()?.get(1), depth)?,
        "json" => serde_json::from_slice(parts()?.get(1).bytes).ok()?,
        "int-or-text" => match parts()? {
            parts if parts.get(1).int == 0 => read("int", parts.get(2), depth)?,
            parts => read("text", parts.get(3), depth)?,
        },
        "time" | "micro-time" => {
            let [seconds, nanos] =
                [1, 2].map(|number| Some(parts()?.get(number).int.cast_signed()));
            let time = Timestamp::new(seconds?, nanos?.try_into().ok()?).ok()?;
            let digits = if shape == "time" { 0 } else { 6 };
            format!("{time:.digits$}").into()
        }
        name => {
            let mut object = message(MESSAGES.get(name)?, field.bytes, depth)?;
            // JSON has the one alternative that is set, such as a schema or else a boolean.
            match name.contains(".JSONSchemaPropsOr") {
                true => {
                    (object.remove("Schema").or(object.into_values().next())).unwrap_or_default()
                }
                false => object.into(),
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::embedded::store::built_in_kinds;

    fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
        let mut encoded = Vec::new();
        prost::encoding::bytes::encode(number.into(), &bytes.to_vec(), &mut encoded);
        encoded
    }

    #[test]
    fn every_kind_that_is_served_can_be_read() {
        let of_subresources = [
            ("policy/v1", "Eviction"),
            ("policy/v1beta1", "Eviction"),
            ("autoscaling/v1", "Scale"),
            ("v1", "Binding"),
        ];
        let of_subresources = of_subresources.map(|(version, kind)| (version.to_owned(), kind));
        for (api_version, kind) in built_in_kinds().chain(of_subresources) {
            let schema = schema(&api_version, kind);
            assert_eq!(
                schema.map(|it| it[&1].0),
                Some("metadata"),
                "{api_version} {kind}"
            );
        }
    }

    #[test]
    fn a_definitions_schema_is_read_to_a_limited_depth() {
        let read = |bytes: &[u8]| {
            message(
                &MESSAGES["apiextensions/v1.JSONSchemaProps"],
                bytes,
                DEEPEST,
            )
        };
        let maximum = [&[9 << 3 | 1][..], &2.5_f64.to_le_bytes()].concat();
        let items = field(24, &field(1, &maximum));
        let others = field(30, &[1 << 3, 1]);
        let default = field(8, &field(1, b"[1]"));
        assert_eq!(
            read(&[items, others, default].concat()).map(Value::Object),
            Some(json!({"items": {"maximum": 2.5}, "additionalProperties": true, "default": [1]}))
        );
        let negations = |count| (0..count).fold(Vec::new(), |inner, _| field(28, &inner));
        assert!(read(&negations(100)).is_some() && read(&negations(5000)).is_none());
    }
}
