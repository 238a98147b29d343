//! Locations, URLs, names and numeric ids.

use std::fmt;

use super::PROJECT;
use crate::world::Group;

/// Links name Google's host wherever the mock listens, because clients match on it.
pub(super) const API: &str = "https://www.googleapis.com/compute/v1";
pub(super) const PROJECT_NUMBER: u64 = 123_456_789_012;
pub(super) const ZONES: [&str; 3] = ["us-central1-a", "us-central1-b", "us-central1-c"];
/// The longest base name of an instance. It leaves room for a hyphen and four characters.
pub(super) const LONGEST_BASE: usize = 58;

/// Where a resource lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope<'a> {
    Global,
    Region(&'a str),
    Zone(&'a str),
}

impl<'a> Scope<'a> {
    /// Returns a group's location. A group never moves, so its id decides.
    pub(super) fn of(group: &'a Group) -> Self {
        let mut parts = group.id.rsplit('/').skip(2);
        match (parts.next(), parts.next()) {
            (Some(region), Some("regions")) => Self::Region(region),
            (Some(zone), _) => Self::Zone(zone),
            (None, _) => Self::Global,
        }
    }

    pub(super) fn url(self) -> String {
        format!("{API}/projects/{PROJECT}/{self}")
    }

    pub(super) fn path(self, collection: &str, name: &str) -> String {
        format!("projects/{PROJECT}/{self}/{collection}/{name}")
    }

    pub(super) fn link(self, collection: &str, name: &str) -> String {
        format!("{API}/projects/{PROJECT}/{self}/{collection}/{name}")
    }

    /// Adds the `zone` or `region` field of a resource.
    pub(super) fn stamp(self, resource: &mut serde_json::Value) {
        match self {
            Self::Global => {}
            Self::Region(_) => resource["region"] = self.url().into(),
            Self::Zone(_) => resource["zone"] = self.url().into(),
        }
    }
}

impl fmt::Display for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global => f.write_str("global"),
            Self::Region(region) => write!(f, "regions/{region}"),
            Self::Zone(zone) => write!(f, "zones/{zone}"),
        }
    }
}

/// RFC 1035, as GCE applies it to every name.
pub(super) fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(is_allowed)
}

pub(super) fn is_region(name: &str) -> bool {
    is_name(name) && name.matches('-').count() == 1 && name.ends_with(|c: char| c.is_ascii_digit())
}

pub(super) fn is_zone(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(region, letter)| {
        is_region(region) && matches!(letter.as_bytes(), [b'a'..=b'z'])
    })
}

pub(super) fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

pub(super) fn last_segment(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

pub(super) fn base_of(group: &Group) -> &str {
    (group.spec.gce.base_instance_name.as_deref()).unwrap_or(group.name())
}

/// A name that looks random. The stride is coprime to the range, so a group never repeats one.
pub(super) fn generated(group: &Group, ordinal: u64) -> String {
    const RANGE: u64 = 36_u64.pow(4);
    let number = (numeric_id(&group.id, 0) % RANGE + ordinal % RANGE * 1_038_049) % RANGE;
    let digit = |place| char::from_digit((number / 36_u64.pow(place) % 36) as u32, 36);
    let suffix: String = (0..4).filter_map(digit).collect();
    format!("{}-{suffix}", base_of(group))
}

/// FNV-1a, which unlike the standard hasher is the same in every build.
pub(super) fn numeric_id(name: &str, version: u64) -> u64 {
    let bytes = name.bytes().chain(version.to_le_bytes());
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    hash >> 1
}
