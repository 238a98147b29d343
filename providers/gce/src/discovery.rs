//! Which groups are ours, and their bounds.

use std::{collections::BTreeMap, str::FromStr};

use nodelab_provider_api::{Bounds, Error, Result, driver::StaticGroup};
use regex::Regex;

use crate::{
    errors::misconfigured,
    links::{GroupRef, Location, is_segment},
    template::Settings,
};

/// A way to find groups: `mig:` and terms joined by commas, all of which must hold.
///
/// | Term | Meaning |
/// |---|---|
/// | `namePrefix=PATTERN` | As in Cluster Autoscaler, the name matches `^PATTERN.+` |
/// | `cluster=NAME` | The metadata item `cluster-name` is exactly this |
/// | `clusterLocation=LOCATION`, `clusterUid=UID` | The same for `cluster-location` and `cluster-uid`, which tell GKE clusters of one name apart |
/// | `min=N`, `max=N` | The bounds. Without them each group gives its own, in the metadata items `autoscaler-min-size` and `autoscaler-max-size` |
#[derive(Clone, Debug)]
pub struct DiscoverySpec {
    name: Option<Regex>,
    cluster: Option<String>,
    cluster_location: Option<String>,
    cluster_uid: Option<String>,
    bounds: Option<Bounds>,
}

impl FromStr for DiscoverySpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why: &str| misconfigured(format!("the discovery spec {text:?} {why}"));
        let terms = text
            .strip_prefix("mig:")
            .ok_or_else(|| refuse("must begin with mig:"))?;
        let mut name = None;
        let mut cluster = None;
        let mut min = None;
        let mut max = None;
        let mut cluster_location = None;
        let mut cluster_uid = None;
        for term in terms.split(',') {
            let (key, value) = (term.split_once('=').filter(|(_, value)| !value.is_empty()))
                .ok_or_else(|| refuse(&format!("has {term:?} where KEY=VALUE belongs")))?;
            let number = || {
                value
                    .parse::<u32>()
                    .map_err(|_| refuse(&format!("needs a whole number for {key}")))
            };
            match key {
                // Compute Engine matches Cluster Autoscaler's pattern against the whole name.
                "namePrefix" => {
                    let pattern = Regex::new(&format!("^(?:^{value}.+)$"));
                    name =
                        Some(pattern.map_err(|_| {
                            refuse("has a namePrefix that is no regular expression")
                        })?);
                }
                "cluster" => cluster = Some(value.to_owned()),
                "clusterLocation" => cluster_location = Some(value.to_owned()),
                "clusterUid" => cluster_uid = Some(value.to_owned()),
                "min" => min = Some(number()?),
                "max" => max = Some(number()?),
                _ => {
                    return Err(refuse(&format!(
                        "has the key {key:?}; use namePrefix, cluster, clusterLocation, clusterUid, min or max"
                    )));
                }
            }
        }
        let bounds = match (min, max) {
            _ if name.is_none() && cluster.is_none() && cluster_uid.is_none() => {
                return Err(refuse("needs namePrefix or cluster"));
            }
            (None, None) => None,
            (Some(_), None) | (_, Some(0)) => return Err(refuse("needs a max of at least 1")),
            (Some(min), Some(max)) if min > max => return Err(refuse("has min above max")),
            (min, Some(max)) => Some(Bounds {
                min: min.unwrap_or(0),
                max,
            }),
        };
        Ok(Self {
            name,
            cluster,
            cluster_location,
            cluster_uid,
            bounds,
        })
    }
}

impl DiscoverySpec {
    fn allows_name(&self, name: &str) -> bool {
        self.name
            .as_ref()
            .is_none_or(|pattern| pattern.is_match(name))
    }
}

/// Everything that the user said about which groups to manage.
pub(crate) struct Selection {
    /// The project to search, if there is anything to search for.
    pub(crate) project: Option<String>,
    pub(crate) static_groups: BTreeMap<GroupRef, Bounds>,
    locations: Vec<String>,
    specs: Vec<DiscoverySpec>,
}

impl Selection {
    pub(crate) fn new(
        project: Option<String>,
        locations: Vec<String>,
        specs: Vec<DiscoverySpec>,
        static_groups: &[StaticGroup],
    ) -> Result<Self> {
        if specs.is_empty() && static_groups.is_empty() {
            return Err(misconfigured("give a discovery spec or a static group"));
        }
        if !specs.is_empty() && project.is_none() {
            return Err(misconfigured("discovery needs a project"));
        }
        if let Some(bad) = project
            .iter()
            .chain(&locations)
            .find(|name| !is_segment(name))
        {
            return Err(misconfigured(format!(
                "{bad:?} is not the name of a project, zone or region"
            )));
        }
        let parse = |group: &StaticGroup| match GroupRef::parse(&group.name) {
            Some(reference) => Ok((reference, group.bounds)),
            None => Err(misconfigured(format!(
                "{:?} is not the URL of a group, such as projects/PROJECT/zones/ZONE/instanceGroups/NAME",
                group.name
            ))),
        };
        Ok(Self {
            project: if specs.is_empty() { None } else { project },
            static_groups: static_groups.iter().map(parse).collect::<Result<_>>()?,
            locations,
            specs,
        })
    }

    pub(crate) fn searches(&self, location: &Location) -> bool {
        self.locations.is_empty()
            || self
                .locations
                .iter()
                .any(|wanted| location.is_within(wanted))
    }

    /// Whether a group is worth reading the template of.
    pub(crate) fn may_match(&self, group: &GroupRef) -> bool {
        self.searches(&group.location)
            && self.specs.iter().any(|spec| spec.allows_name(&group.name))
    }

    /// Returns a group's bounds, or `None` if the group is not ours.
    pub(crate) fn bounds(&self, group: &GroupRef, settings: &Settings) -> Option<Result<Bounds>> {
        if let Some(bounds) = self.static_groups.get(group) {
            return Some(Ok(*bounds));
        }
        let spec = self.specs.iter().find(|spec| {
            let terms = [
                (&spec.cluster, &settings.cluster),
                (&spec.cluster_location, &settings.cluster_location),
                (&spec.cluster_uid, &settings.cluster_uid),
            ];
            spec.allows_name(&group.name)
                && (terms.iter()).all(|(wanted, found)| wanted.is_none() || wanted == found)
        })?;
        Some(spec.bounds.map_or_else(|| settings.bounds(&group.name), Ok))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_bad_spec_is_refused_with_its_cause() {
        for (spec, cause) in [
            ("asg:tag=a", "must begin with mig:"),
            ("mig:namePrefix=,max=1", "KEY=VALUE"),
            ("mig:namePrefix=(,max=1", "regular expression"),
            ("mig:namePrefix=a,min=1", "max of at least 1"),
            ("mig:namePrefix=a,max=0", "max of at least 1"),
            ("mig:namePrefix=a,min=3,max=2", "min above max"),
            ("mig:namePrefix=a,max=-1", "whole number"),
            ("mig:max=1", "namePrefix or cluster"),
            ("mig:tag=a", "\"tag\""),
        ] {
            let error = spec.parse::<DiscoverySpec>().unwrap_err();
            assert!(error.message().contains(cause), "{spec}: {error}");
        }
    }

    proptest! {
        #[test]
        fn a_prefix_needs_one_more_character(prefix in "[a-c]{1,3}", name in "[a-c]{0,5}", min in 0..9_u32, room in 1..9_u32) {
            let max = min + room;
            let spec: DiscoverySpec = format!("mig:namePrefix={prefix},min={min},max={max}").parse().unwrap();
            prop_assert_eq!(spec.allows_name(&name), name.starts_with(&prefix) && name != prefix);
            prop_assert_eq!(spec.bounds, Some(Bounds { min, max }));
        }

        #[test]
        fn no_spec_that_parses_matches_everything(text in "mig:((namePrefix|cluster|min|max|x)=[a-c0-9(|]{0,3},?){0,4}") {
            if let Ok(spec) = text.parse::<DiscoverySpec>() {
                prop_assert!(spec.name.is_some() || spec.cluster.is_some());
                prop_assert!(spec.bounds.is_none_or(|bounds| bounds.min <= bounds.max));
            }
        }
    }
}
