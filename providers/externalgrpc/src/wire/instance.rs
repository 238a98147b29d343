//! Instances in the three states that Cluster Autoscaler knows.

use nodelab_provider_api::{Error, ErrorKind, Instance, InstanceState};

use super::{
    PLACEHOLDER_PREFIX,
    error::kind_named,
    pb::{self, instance_status::InstanceState as Wire},
};

const OUT_OF_RESOURCES: i32 = 1;
const OTHER_CLASS: i32 = 99;

/// Encodes an instance. Returns `None` for a standby machine, which Cluster Autoscaler would delete for
/// not registering.
pub(crate) fn encode(id: String, state: &InstanceState) -> Option<pb::Instance> {
    let (state, failure) = match state {
        InstanceState::Standby => return None,
        InstanceState::Requested | InstanceState::Creating => (Wire::InstanceCreating, None),
        InstanceState::Failed(error) => (Wire::InstanceCreating, Some(error)),
        InstanceState::Deleting => (Wire::InstanceDeleting, None),
        // A stopped machine holds a place in the target, and only "running" gets it cleaned up.
        _ => (Wire::InstanceRunning, None),
    };
    let status = pb::InstanceStatus {
        instance_state: state.into(),
        error_info: failure.map(encode_failure),
    };
    Some(pb::Instance {
        id,
        status: Some(status),
    })
}

fn encode_failure(error: &Error) -> pb::InstanceErrorInfo {
    let code = error.code().filter(|code| !code.is_empty());
    pb::InstanceErrorInfo {
        error_code: code.unwrap_or(error.kind().as_str()).into(),
        error_message: format!("{}: {}", error.kind(), error.message()),
        instance_error_class: match error.kind() {
            ErrorKind::Quota | ErrorKind::Stockout => OUT_OF_RESOURCES,
            _ => OTHER_CLASS,
        },
    }
}

pub(crate) fn decode(wire: pb::Instance) -> Instance {
    let status = wire.status.unwrap_or_default();
    let state = status.instance_state();
    let failure = status.error_info.filter(|info| !info.error_code.is_empty());
    let state = match (state, failure) {
        (Wire::InstanceCreating, Some(info)) => InstanceState::Failed(decode_failure(info)),
        (Wire::InstanceCreating, None) if wire.id.starts_with(PLACEHOLDER_PREFIX) => {
            InstanceState::Requested
        }
        (Wire::InstanceCreating, None) => InstanceState::Creating,
        (Wire::InstanceDeleting, _) => InstanceState::Deleting,
        (Wire::InstanceRunning | Wire::Unspecified, _) => InstanceState::Running,
    };
    Instance::new(wire.id, state)
}

fn decode_failure(info: pb::InstanceErrorInfo) -> Error {
    let labelled = (info.error_message.split_once(": "))
        .and_then(|(kind, message)| Some((kind_named(kind)?, message)));
    let (kind, message) = labelled.unwrap_or((guess_kind(&info), &info.error_message));
    Error::new(kind, message).with_code(&info.error_code)
}

/// Guesses an error's kind. The protocol has only two classes, but the codes of Cluster Autoscaler's
/// own providers say more.
fn guess_kind(info: &pb::InstanceErrorInfo) -> ErrorKind {
    let code = info.error_code.to_ascii_lowercase();
    if code.contains("quota") {
        ErrorKind::Quota
    } else if code == "ip_space_exhausted" {
        ErrorKind::AddressesExhausted
    } else if code == "permissions_error" {
        ErrorKind::PermissionDenied
    } else if info.instance_error_class == OUT_OF_RESOURCES {
        ErrorKind::Stockout
    } else {
        ErrorKind::Other
    }
}
