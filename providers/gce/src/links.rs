//! Resource URLs and providerIDs.

use std::fmt;

const API: &str = "https://www.googleapis.com/compute/v1";

/// Where a group lives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Location {
    Zone(String),
    Region(String),
}

impl Location {
    /// Reads `zones/NAME` or `regions/NAME`, or a URL that ends so.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.rsplit('/');
        Self::new(parts.next()?, parts.next()?)
    }

    fn new(name: &str, kind: &str) -> Option<Self> {
        match kind {
            "zones" if is_segment(name) => Some(Self::Zone(name.into())),
            "regions" if is_segment(name) => Some(Self::Region(name.into())),
            _ => None,
        }
    }

    pub(crate) fn name(&self) -> &str {
        let (Self::Zone(name) | Self::Region(name)) = self;
        name
    }

    pub(crate) fn is_within(&self, zone_or_region: &str) -> bool {
        match self {
            Self::Zone(zone) => zone == zone_or_region || region_of(zone) == zone_or_region,
            Self::Region(region) => region == zone_or_region,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zone(zone) => write!(f, "zones/{zone}"),
            Self::Region(region) => write!(f, "regions/{region}"),
        }
    }
}

/// Names a managed instance group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupRef {
    pub(crate) project: String,
    pub(crate) location: Location,
    pub(crate) name: String,
}

impl GroupRef {
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let (project, location, name) = split(url, &["instanceGroups", "instanceGroupManagers"])?;
        Some(Self {
            project: project.into(),
            location: location?,
            name: name.into(),
        })
    }

    /// Cluster Autoscaler's id for it.
    pub(crate) fn id(&self) -> String {
        format!(
            "{API}/projects/{}/{}/instanceGroups/{}",
            self.project, self.location, self.name
        )
    }
}

/// The project, location (`None` if global) and name in the URL of one of these collections.
pub(crate) fn split<'a>(
    url: &'a str,
    collections: &[&str],
) -> Option<(&'a str, Option<Location>, &'a str)> {
    let mut parts = url.rsplit('/');
    let name = parts.next()?;
    let collection = parts.next()?;
    let location = match parts.next()? {
        "global" => None,
        place => Some(Location::new(place, parts.next()?)?),
    };
    let project = parts.next()?;
    let is_valid = parts.next()? == "projects"
        && collections.contains(&collection)
        && is_segment(project)
        && is_segment(name);
    is_valid.then_some((project, location, name))
}

/// The providerID and name of the VM at a URL.
pub(crate) fn provider_id(url: &str) -> Option<(String, &str)> {
    match split(url, &["instances"])? {
        (project, Some(Location::Zone(zone)), name) => {
            Some((format!("gce://{project}/{zone}/{name}"), name))
        }
        _ => None,
    }
}

pub(crate) fn instance_url(provider_id: &str) -> Option<String> {
    match provider_id
        .strip_prefix("gce://")?
        .split('/')
        .collect::<Vec<_>>()[..]
    {
        [project, zone, name] => Some(format!(
            "{API}/projects/{project}/zones/{zone}/instances/{name}"
        )),
        _ => None,
    }
}

/// Whether text can stand in a path as it is. A project may be `example.com:name`.
pub(crate) fn is_segment(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

pub(crate) fn last_segment(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

pub(crate) fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NAME: &str = "[a-z][a-z0-9-]{0,12}";

    proptest! {
        #[test]
        fn a_group_survives_its_id(project in NAME, place in NAME, name in NAME, is_zonal: bool) {
            let location = if is_zonal { Location::Zone(place) } else { Location::Region(place) };
            let group = GroupRef { project, location, name };
            prop_assert_eq!(GroupRef::parse(&group.id()), Some(group));
        }

        #[test]
        fn an_instance_survives_its_url(project in NAME, zone in NAME, name in NAME) {
            let id = format!("gce://{project}/{zone}/{name}");
            let url = instance_url(&id).unwrap();
            prop_assert_eq!(provider_id(&url), Some((id, name.as_str())));
        }

        #[test]
        fn nothing_that_parses_can_leave_its_place_in_a_path(name in "[a-z./?#% ]{0,4}") {
            let parsed = GroupRef::parse(&format!("projects/p/zones/z/instanceGroups/{name}"));
            prop_assert!(parsed.is_none() || !(name.contains(['/', '?', '#', '%', ' ']) || name.starts_with('.')));
        }
    }
}
