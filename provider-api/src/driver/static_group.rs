//! Cluster Autoscaler's `--nodes` grammar, which is the same on every cloud.

use std::str::FromStr;

use crate::{Bounds, Error, ErrorKind};

/// A group that the user names explicitly, with its bounds. It is parsed from `MIN:MAX:NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StaticGroup {
    /// The bounds, which take the place of the group's own.
    pub bounds: Bounds,
    /// The group's name, or on GCE its URL.
    pub name: String,
}

impl FromStr for StaticGroup {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |why: &str| {
            Error::new(
                ErrorKind::Configuration,
                format!("{text:?} is not MIN:MAX:NAME: {why}"),
            )
        };
        let [min, max, name] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
            return Err(refuse("it needs three parts"));
        };
        let (Ok(min), Ok(max)) = (min.parse(), max.parse()) else {
            return Err(refuse("MIN and MAX must be whole numbers"));
        };
        if min > max {
            return Err(refuse("MIN is above MAX"));
        }
        if name.is_empty() {
            return Err(refuse("the name is empty"));
        }
        Ok(Self {
            bounds: Bounds { min, max },
            name: name.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_may_hold_colons_and_the_bounds_must_be_in_order() {
        let group: StaticGroup = "1:3:https://example.com/g".parse().unwrap();
        assert_eq!(
            (group.bounds, group.name.as_str()),
            (Bounds { min: 1, max: 3 }, "https://example.com/g")
        );
        for bad in ["3:1:g", "1:3", "1:3:", "-1:3:g"] {
            assert!(bad.parse::<StaticGroup>().is_err(), "{bad}");
        }
    }
}
