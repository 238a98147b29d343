//! What an instance can leave behind.

/// A disk or address that is attached to nothing and may still be billed, or a passing change of
/// a provider's that was never undone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leftover {
    /// What it is.
    pub kind: LeftoverKind,
    /// What the cloud calls it.
    pub id: String,
}

/// What a [`Leftover`] is.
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
    /// A thing of this kind and its name.
    pub fn new(kind: LeftoverKind, id: impl Into<String>) -> Self {
        Self {
            kind,
            id: id.into(),
        }
    }
}
