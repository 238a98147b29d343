//! Reads the few protobuf bodies that Go clients send whatever their settings say.
//!
//! Each schema lists a message's fields by number, as in Kubernetes's `generated.proto` files.

use jiff::Timestamp;
use prost::encoding::decode_varint;
use serde_json::{Value, json};

use crate::embedded::failure::{Failure, Result};
use crate::embedded::json::Json;

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Int,
    Bool,
    Time,
    MicroTime,
    TextMap,
    Message(Schema),
    Repeated(&'static Shape),
}

use Shape::{Bool, Int, Message, MicroTime, Repeated, Text, TextMap, Time};

type Schema = &'static [(u64, &'static str, Shape)];

const OWNER: Schema = &[
    (1, "kind", Text),
    (3, "name", Text),
    (4, "uid", Text),
    (5, "apiVersion", Text),
    (6, "controller", Bool),
    (7, "blockOwnerDeletion", Bool),
];
const METADATA: (u64, &str, Shape) = (
    1,
    "metadata",
    Message(&[
        (1, "name", Text),
        (2, "generateName", Text),
        (3, "namespace", Text),
        (5, "uid", Text),
        (6, "resourceVersion", Text),
        (11, "labels", TextMap),
        (12, "annotations", TextMap),
        (13, "ownerReferences", Repeated(&Message(OWNER))),
        (14, "finalizers", Repeated(&Text)),
    ]),
);
const REFERENCE: Schema = &[
    (1, "kind", Text),
    (2, "namespace", Text),
    (3, "name", Text),
    (4, "uid", Text),
    (5, "apiVersion", Text),
    (6, "resourceVersion", Text),
    (7, "fieldPath", Text),
];
const DELETE_OPTIONS: Schema = &[
    (1, "gracePeriodSeconds", Int),
    (
        2,
        "preconditions",
        Message(&[(1, "uid", Text), (2, "resourceVersion", Text)]),
    ),
    (3, "orphanDependents", Bool),
    (4, "propagationPolicy", Text),
    (5, "dryRun", Repeated(&Text)),
];
const LEASE_SPEC: Schema = &[
    (1, "holderIdentity", Text),
    (2, "leaseDurationSeconds", Int),
    (3, "acquireTime", MicroTime),
    (4, "renewTime", MicroTime),
    (5, "leaseTransitions", Int),
    (6, "strategy", Text),
    (7, "preferredHolder", Text),
];
const EVENT: Schema = &[
    METADATA,
    (2, "involvedObject", Message(REFERENCE)),
    (3, "reason", Text),
    (4, "message", Text),
    (
        5,
        "source",
        Message(&[(1, "component", Text), (2, "host", Text)]),
    ),
    (6, "firstTimestamp", Time),
    (7, "lastTimestamp", Time),
    (8, "count", Int),
    (9, "type", Text),
    (10, "eventTime", MicroTime),
    (12, "action", Text),
    (14, "reportingComponent", Text),
    (15, "reportingInstance", Text),
];

fn schema(api_version: &str, kind: &str) -> Option<Schema> {
    Some(match kind {
        "Binding" => &[METADATA, (2, "target", Message(REFERENCE))],
        "DeleteOptions" => DELETE_OPTIONS,
        "Event" if api_version == "v1" => EVENT,
        "Eviction" => &[METADATA, (2, "deleteOptions", Message(DELETE_OPTIONS))],
        "Lease" => &[METADATA, (2, "spec", Message(LEASE_SPEC))],
        "Namespace" => &[METADATA],
        "Scale" => &[METADATA, (2, "spec", Message(&[(1, "replicas", Int)]))],
        _ => return None,
    })
}

pub(super) fn decode(body: &[u8]) -> Result<Value> {
    let malformed = || Failure::bad_request("the body is not valid protobuf");
    let envelope = body
        .strip_prefix(b"k8s\0")
        .and_then(fields)
        .ok_or_else(malformed)?;
    let part = |number| {
        envelope
            .iter()
            .find(|field| field.number == number)
            .map_or(&[][..], |field| field.bytes)
    };
    let names =
        message(&[(1, "apiVersion", Text), (2, "kind", Text)], part(1)).ok_or_else(malformed)?;
    let kind = names.text("kind");
    let schema = schema(names.text("apiVersion"), kind).ok_or_else(|| {
        Failure::unsupported_media(format!(
            "the embedded cluster cannot read a {kind} in protobuf: send application/json \
             (for kubectl, pipe `--dry-run=client -o yaml` into `kubectl apply -f -`)"
        ))
    })?;
    message(schema, part(2)).ok_or_else(malformed)
}

struct Field<'a> {
    number: u64,
    int: u64,
    bytes: &'a [u8],
}

fn fields(mut rest: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let tag = decode_varint(&mut rest).ok()?;
        let int = decode_varint(&mut rest).ok()?;
        let bytes = match tag & 7 {
            0 => &[],
            2 => rest.split_off(..usize::try_from(int).ok()?)?,
            _ => return None,
        };
        fields.push(Field {
            number: tag >> 3,
            int,
            bytes,
        });
    }
    Some(fields)
}

fn message(schema: Schema, bytes: &[u8]) -> Option<Value> {
    let mut object = json!({});
    for field in fields(bytes)? {
        match schema.iter().find(|(number, ..)| *number == field.number) {
            None => {}
            Some((_, name, Repeated(item))) => object.push(name, read(**item, &field)?),
            Some((_, name, TextMap)) => {
                let entry = read(TextMap, &field)?;
                object.set_key(name, entry.text("key"), entry.text("value"));
            }
            Some((_, name, shape)) => object.set(name, read(*shape, &field)?),
        }
    }
    Some(object)
}

/// Go writes unset texts and times as empty ones; they read as null.
fn read(shape: Shape, field: &Field<'_>) -> Option<Value> {
    Some(match shape {
        Text | Time | MicroTime if field.bytes.is_empty() => Value::Null,
        Text => str::from_utf8(field.bytes).ok()?.into(),
        Int => field.int.cast_signed().into(),
        Bool => (field.int != 0).into(),
        Time | MicroTime => {
            let parts = message(&[(1, "seconds", Int), (2, "nanos", Int)], field.bytes)?;
            let time =
                Timestamp::new(parts.int("seconds"), parts.int("nanos").try_into().ok()?).ok()?;
            let digits = if matches!(shape, Time) { 0 } else { 6 };
            format!("{time:.digits$}").into()
        }
        TextMap => message(&[(1, "key", Text), (2, "value", Text)], field.bytes)?,
        Message(schema) => message(schema, field.bytes)?,
        Repeated(item) => read(*item, field)?,
    })
}
