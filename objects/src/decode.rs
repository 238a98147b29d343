//! Decoding from a `Value`, with the path to what is wrong.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// What is wrong with a value, and where.
pub type DecodeError = serde_path_to_error::Error<serde_json::Error>;

/// A type that is read from a [`Value`].
///
/// For a type of your own an empty `impl` will do. Its decoder is compiled where it is used.
pub trait Decode: DeserializeOwned + Serialize {
    /// Decodes a value of this type, ignoring unknown fields.
    fn from_value(value: &Value) -> Result<Self, DecodeError> {
        serde_path_to_error::deserialize(value)
    }

    /// Encodes this value as JSON. A field that is lost by decoding and then encoding is one that
    /// the type lacks.
    fn to_value(&self) -> serde_json::Result<Value> {
        serde_json::to_value(self)
    }
}

/// Repeats the defaults in an `impl` that is not generic, so that they are compiled in this crate.
macro_rules! decoded_here {
    ($($kind:ty),* $(,)?) => {$(
        impl $crate::Decode for $kind {
            #[inline(never)]
            fn from_value(value: &serde_json::Value) -> Result<Self, $crate::DecodeError> {
                serde_path_to_error::deserialize(value)
            }

            #[inline(never)]
            fn to_value(&self) -> serde_json::Result<serde_json::Value> {
                serde_json::to_value(self)
            }
        }
    )*};
}
pub(crate) use decoded_here;

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_has_the_path_to_the_field() {
        let pod = json!({"spec": {"containers": [{"name": 5}]}});
        let error = Pod::from_value(&pod).unwrap_err();
        assert_eq!(error.path().to_string(), "spec.containers[0].name");
    }

    #[test]
    fn a_round_trip_drops_unknown_fields() {
        let pod = Pod::from_value(&json!({"metadata": {"name": "a", "nmae": "b"}})).unwrap();
        assert_eq!(pod.to_value().unwrap()["metadata"], json!({"name": "a"}));
    }
}
