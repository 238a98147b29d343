//! Errors as gRPC statuses.

use std::error::Error as _;

use nodelab_provider_api::{Applied, Error, ErrorKind};
use prost::Message;
use tonic::{Code, Status, metadata::MetadataValue};

use super::{decode_duration, encode_duration, pb};
use crate::root_cause;

const METADATA_KEY: &str = "nodelab-error-bin";

/// A status travels in headers, which some gRPC libraries limit to 8 KiB in all.
const LONGEST_MESSAGE: usize = 1024;
const LONGEST_CODE: usize = 256;

const KINDS: [(ErrorKind, Code); 15] = [
    // A status without our metadata gets the first kind that has its code.
    (ErrorKind::Quota, Code::ResourceExhausted),
    (ErrorKind::Stockout, Code::ResourceExhausted),
    (ErrorKind::AddressesExhausted, Code::ResourceExhausted),
    (ErrorKind::Configuration, Code::FailedPrecondition),
    (ErrorKind::PermissionDenied, Code::PermissionDenied),
    (ErrorKind::Unauthenticated, Code::Unauthenticated),
    (ErrorKind::Unavailable, Code::Unavailable),
    (ErrorKind::Throttled, Code::Unavailable),
    (ErrorKind::Timeout, Code::DeadlineExceeded),
    (ErrorKind::Conflict, Code::Aborted),
    (ErrorKind::NotFound, Code::NotFound),
    (ErrorKind::OutOfBounds, Code::OutOfRange),
    (ErrorKind::Refused, Code::InvalidArgument),
    (ErrorKind::Unsupported, Code::Unimplemented),
    (ErrorKind::Other, Code::Unknown),
];

pub(crate) fn kind_named(name: &str) -> Option<ErrorKind> {
    let mut kinds = KINDS.iter().map(|(kind, _)| *kind);
    kinds.find(|kind| kind.as_str() == name)
}

fn shorten(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].into()
}

pub(crate) fn encode(error: &Error) -> pb::ExtError {
    let applied = match error.applied() {
        Applied::No => pb::ext_error::Applied::No,
        Applied::Yes => pb::ext_error::Applied::Yes,
        Applied::Unknown => pb::ext_error::Applied::Unknown,
    };
    pb::ExtError {
        kind: error.kind().as_str().into(),
        message: shorten(error.message(), LONGEST_MESSAGE),
        code: error.code().map(|code| shorten(code, LONGEST_CODE)),
        applied: applied.into(),
        retry_after: error.retry_after().map(encode_duration),
    }
}

pub(crate) fn decode(wire: pb::ExtError) -> Error {
    let applied = match wire.applied() {
        pb::ext_error::Applied::No => Applied::No,
        pb::ext_error::Applied::Yes => Applied::Yes,
        pb::ext_error::Applied::Unknown => Applied::Unknown,
    };
    let kind = kind_named(&wire.kind).unwrap_or(ErrorKind::Other);
    let mut error = Error::new(kind, wire.message).with_applied(applied);
    if let Some(code) = wire.code {
        error = error.with_code(code);
    }
    if let Some(wait) = wire.retry_after.and_then(decode_duration) {
        error = error.with_retry_after(wait);
    }
    error
}

pub(crate) fn to_status(error: &Error) -> Status {
    let known = KINDS.iter().find(|(kind, _)| *kind == error.kind());
    let code = known.map_or(Code::Unknown, |(_, code)| *code);
    let mut status = Status::new(code, shorten(&error.to_string(), LONGEST_MESSAGE));
    let value = MetadataValue::from_bytes(&encode(error).encode_to_vec());
    status.metadata_mut().insert_bin(METADATA_KEY, value);
    status
}

/// Reads the status of a write. For a read, the caller clears [`Error::applied`].
pub(crate) fn from_status(status: &Status) -> Error {
    let ours = (status.metadata().get_bin(METADATA_KEY))
        .and_then(|value| pb::ExtError::decode(value.to_bytes().ok()?).ok());
    if let Some(wire) = ours {
        return decode(wire);
    }
    if let Some(cause) = status.source() {
        let mut causes = std::iter::successors(Some(cause), |&cause| cause.source());
        let never_sent = causes.any(|cause| cause.is::<tonic::ConnectError>());
        let why = format!("the gRPC connection failed: {}", root_cause(cause));
        let applied = if never_sent {
            Applied::No
        } else {
            Applied::Unknown
        };
        return Error::new(ErrorKind::Unavailable, why).with_applied(applied);
    }
    let known = KINDS.iter().find(|(_, code)| *code == status.code());
    let kind = known.map_or(ErrorKind::Other, |(kind, _)| *kind);
    // Only a code that means "rejected" is taken as a promise that nothing changed.
    let applied = if kind == ErrorKind::Other || kind.is_transient() {
        Applied::Unknown
    } else {
        Applied::No
    };
    Error::new(kind, status.message())
        .with_code(format!("{:?}", status.code()))
        .with_applied(applied)
}

/// The error for a reply that breaks the protocol.
pub(crate) fn bad_reply(why: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Other,
        format!("the provider's reply is invalid: {why}"),
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn every_kind_and_outcome_survives_a_status() {
        for (kind, _) in KINDS {
            for applied in [Applied::No, Applied::Yes, Applied::Unknown] {
                let error = Error::new(kind, "größe\n100%")
                    .with_code("Cödé")
                    .with_retry_after(Duration::from_millis(1500))
                    .with_applied(applied);
                assert_eq!(from_status(&to_status(&error)), error);
            }
        }
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let error = Error::new(ErrorKind::Quota, "€".repeat(5000));
        assert_eq!(from_status(&to_status(&error)).message(), "€".repeat(341));
    }

    #[test]
    fn a_foreign_status_promises_nothing_unless_it_is_a_rejection() {
        for (code, kind, applied) in [
            (Code::Unknown, ErrorKind::Other, Applied::Unknown),
            (Code::Internal, ErrorKind::Other, Applied::Unknown),
            (Code::Aborted, ErrorKind::Conflict, Applied::Unknown),
            (Code::Unavailable, ErrorKind::Unavailable, Applied::Unknown),
            (Code::ResourceExhausted, ErrorKind::Quota, Applied::No),
            (Code::Unimplemented, ErrorKind::Unsupported, Applied::No),
        ] {
            let error = from_status(&Status::new(code, "no"));
            assert_eq!((error.kind(), error.applied()), (kind, applied), "{code:?}");
        }
    }
}
