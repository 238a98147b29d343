//! What a write means: decoding, defaults, validation, deletion and subresources.
//!
//! The HTTP layer and the controllers both write through these.

mod decode;
mod defaults;
mod delete;
mod subresources;
mod validate;
mod write;

pub(crate) use self::decode::decode;
pub(crate) use self::delete::{Deletion, FOREGROUND};
pub(crate) use self::subresources::scale_of;
pub(crate) use self::write::Part;
