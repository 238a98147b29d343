//! What an instance can leave behind.

/// A disk or address that is attached to nothing and may still be billed, or a temporary change that a
/// provider made and never undid.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leftover {
    /// The kind of resource that was left behind.
    pub kind: LeftoverKind,
    /// The cloud's name for the resource.
    pub id: String,
}

/// The kind of resource that a [`Leftover`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeftoverKind {
    /// A disk.
    Disk,
    /// An address, or the network interface that holds one.
    Address,
    /// Scale-in protection that a provider put on a group's instances. The id is the group's.
    Protection,
}

impl Leftover {
    /// Creates a leftover from its kind and the cloud's name for it.
    pub fn new(kind: LeftoverKind, id: impl Into<String>) -> Self {
        Self {
            kind,
            id: id.into(),
        }
    }
}
