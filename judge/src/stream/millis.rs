//! A time as whole milliseconds.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serializer, de::Error};

/// Thousands of years, and still far from where a sum of times overflows.
const LONGEST: u64 = 100_000_000_000_000;

pub(super) fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(nodelab_report::millis(*time).min(LONGEST))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    match u64::deserialize(from)? {
        millis @ ..=LONGEST => Ok(Duration::from_millis(millis)),
        millis => Err(D::Error::custom(format!("{millis} ms is too long a time"))),
    }
}
