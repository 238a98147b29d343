//! What a user's flags mean to the invariants. A value that cannot be read for sure is refused.

use std::collections::BTreeMap;

use nodelab_conformance::CoreSettings;
use nodelab_input::Problem;

use super::{
    flags::{UserFlags, same_flag},
    profile::{KeepsEmpty, Profile, Template},
};

const SWITCHES: [&str; 3] = ["dryRun", "balance", "enforceMinimum"];

/// An argument of a profile such as `--cores-total=0:${core.maxCpus}`, taken apart.
struct Carrier<'a> {
    flag: &'a str,
    before: &'a str,
    setting: &'a str,
    after: &'a str,
}

impl<'a> Carrier<'a> {
    fn of(arg: &'a Template) -> Option<Self> {
        let (flag, value) = arg.as_str().split_once('=')?;
        let (before, rest) = value.split_once("${")?;
        let (name, after) = rest.split_once('}')?;
        Some(Self {
            flag,
            before,
            setting: name.trim().strip_prefix("core.")?,
            after,
        })
    }

    /// Reads the limit in the user's value, which must have the same shape as the profile's argument.
    fn limit(&self, value: Option<&str>) -> Result<u32, Problem> {
        let is_range = self.before.ends_with(':');
        let inner = value.and_then(|value| value.strip_suffix(self.after));
        let limit = inner.and_then(|inner| match is_range {
            true if inner.matches(':').count() != self.before.matches(':').count() => None,
            true => range(inner).map(|(_, _, most)| most),
            false => count(inner.strip_prefix(self.before)?),
        });
        let before = self.before;
        let after = self.after;
        let shape = if is_range { RANGE } else { "a whole number" };
        limit.ok_or_else(|| needs(self.flag, &format!("{shape}, such as {before}32{after}")))
    }
}

const RANGE: &str = "a minimum and a maximum that is no lower, in whole numbers";

/// The value is not quoted, as it may be a secret that was meant for another flag.
fn needs(flag: &str, what: &str) -> Problem {
    Problem::new(format!("{flag} needs {what}"))
}

/// Go reads `010` as 8 in some flags and as 10 in others, so only plain decimals will do.
fn integer(text: &str) -> Option<i64> {
    let number = text.parse::<i64>().ok();
    number.filter(|number| number.to_string() == text)
}

fn count(text: &str) -> Option<u32> {
    let number = integer(text).filter(|number| *number >= 0)?;
    Some(u32::try_from(number).unwrap_or(u32::MAX))
}

/// `MIN:MAX` or `TYPE:MIN:MAX`.
fn range(text: &str) -> Option<(&str, u32, u32)> {
    let (rest, most) = text.rsplit_once(':')?;
    let (kind, least) = rest.split_once(':').unwrap_or(("", rest));
    Some((kind, count(least)?, count(most)?)).filter(|(_, least, most)| least <= most)
}

/// Reads a boolean flag as Go's flag package does. A bare flag is true.
fn switch(flag: &str, value: Option<&str>) -> Result<bool, Problem> {
    match value {
        None | Some("1" | "t" | "T" | "true" | "TRUE" | "True") => Ok(true),
        Some("0" | "f" | "F" | "false" | "FALSE" | "False") => Ok(false),
        Some(_) => Err(needs(flag, "true or false")),
    }
}

/// A user's flags, read by a profile.
pub(super) struct Meaning<'a> {
    pub(super) profile: &'a Profile,
    pub(super) user: &'a UserFlags,
    /// The profile's arguments that apply to the run.
    pub(super) args: Vec<&'a Template>,
}

impl Meaning<'_> {
    fn carriers(&self) -> impl Iterator<Item = Carrier<'_>> {
        self.args.iter().filter_map(|arg| Carrier::of(arg))
    }

    fn keeping_flags(&self) -> BTreeMap<&str, KeepsEmpty> {
        let flags = (self.profile.files().iter()).flat_map(|file| &file.keep_empty_flags);
        flags.map(|(flag, when)| (flag.as_str(), *when)).collect()
    }

    /// The scenario's settings, with those that the user's flags replace. Of a repeated flag the
    /// last counts, unless it makes a list.
    pub(super) fn settings(&self, asked: &CoreSettings) -> Result<CoreSettings, Problem> {
        let mut settings = asked.clone();
        for carrier in self.carriers() {
            let flag = carrier.flag;
            for (index, value) in self.user.values(flag).enumerate() {
                match carrier.setting {
                    "maxNodes" => {
                        settings.max_nodes = Some(carrier.limit(value)?).filter(|most| *most > 0);
                    }
                    "maxCpus" => settings.max_cpus = Some(carrier.limit(value)?),
                    "maxMemoryGib" => settings.max_memory_gib = Some(carrier.limit(value)?),
                    "expendableBelow" => {
                        let priority = value.and_then(integer).and_then(|it| it.try_into().ok());
                        let priority = priority.ok_or_else(|| needs(flag, "a pod's priority"))?;
                        settings.expendable_below = Some(priority);
                    }
                    "dryRun" => settings.dry_run = switch(flag, value)?,
                    "balance" => settings.balance = switch(flag, value)?,
                    "enforceMinimum" => settings.enforce_minimum = switch(flag, value)?,
                    "startupTaints" => {
                        let key = value.filter(|key| !key.is_empty());
                        let key = key.ok_or_else(|| needs(flag, "the key of a taint"))?;
                        settings.startup_taints.truncate(index);
                        settings.startup_taints.push(key.into());
                    }
                    // The invariants use no other setting.
                    _ => {}
                }
            }
        }
        if let Some(flag) = self.profile.last(|file| file.gpu_limit_flag.as_deref()) {
            let ranges = self.ranges(flag)?;
            if ranges.contains_key("") {
                return Err(needs(flag, "TYPE:MIN:MAX"));
            }
            let maxima = ranges.values().map(|(_, most)| *most);
            settings.max_gpus = maxima.reduce(u32::saturating_add).or(settings.max_gpus);
        }
        Ok(settings)
    }

    /// The last minimum and maximum that a flag gives to each type.
    fn ranges(&self, flag: &str) -> Result<BTreeMap<&str, (u32, u32)>, Problem> {
        let mut ranges = BTreeMap::new();
        for value in self.user.values(flag) {
            let (kind, least, most) = value.and_then(range).ok_or_else(|| needs(flag, RANGE))?;
            ranges.insert(kind, (least, most));
        }
        Ok(ranges)
    }

    /// False if a flag turns removal off, or sets a floor that an empty node may be needed for.
    pub(super) fn removes_empty_nodes(&self) -> Result<bool, Problem> {
        let mut removes = true;
        for (flag, when) in self.keeping_flags() {
            let Some(last) = self.user.values(flag).last() else {
                continue;
            };
            removes &= match when {
                KeepsEmpty::WhenFalse => switch(flag, last)?,
                KeepsEmpty::WhenZero => {
                    let number = last.and_then(|text| text.parse::<f64>().ok());
                    let number = number.filter(|number| number.is_finite());
                    number.ok_or_else(|| needs(flag, "a number"))? > 0.0
                }
                KeepsEmpty::WithMinimum => {
                    self.ranges(flag)?.values().all(|(least, _)| *least == 0)
                }
            };
        }
        Ok(removes)
    }

    /// The user's words, with each switch that is read here spelled as any core takes it.
    pub(super) fn words(&self) -> Vec<String> {
        let carried = self.carriers().filter(|it| SWITCHES.contains(&it.setting));
        let mut switches: Vec<_> = carried.map(|carrier| carrier.flag).collect();
        let keeping = self.keeping_flags().into_iter();
        switches.extend(keeping.filter_map(|it| (it.1 == KeepsEmpty::WhenFalse).then_some(it.0)));
        let plain = |word: &String| {
            let (flag, value) = word.split_once('=')?;
            switches.iter().find(|known| same_flag(known, flag))?;
            Some(format!("{flag}={}", switch(flag, Some(value)).ok()?))
        };
        let words = self.user.words().iter();
        words
            .map(|word| plain(word).unwrap_or_else(|| word.clone()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cores::profile::SHARED_FLAGS;

    fn with<T>(words: &str, ask: impl Fn(&Meaning) -> T) -> T {
        let profile = Profile::find(SHARED_FLAGS).unwrap();
        let mut user = UserFlags::default();
        for word in words.split(' ') {
            user.push(word.into());
        }
        ask(&Meaning {
            profile: &profile,
            user: &user,
            args: profile.files().iter().flat_map(|it| &it.args).collect(),
        })
    }

    fn read(words: &str) -> Result<CoreSettings, Problem> {
        let asked = json!({"maxNodes": 5, "balance": true, "startupTaints": ["x", "y", "z"]});
        let asked = serde_json::from_value(asked).unwrap();
        with(words, |meaning| meaning.settings(&asked))
    }

    #[test]
    fn flags_that_replace_settings_are_read_back() {
        let words = "--max-nodes-total=0 --cores-total=0:2 -cores_total=8:64 --memory-total 0:256 \
            --expendable-pods-priority-cutoff -3 --startup-taint=a:b --startup-taint c --dry-run \
            --enforce-node-group-min-size=T";
        let expected = json!({"balance": true, "maxCpus": 64, "maxMemoryGib": 256, "dryRun": true,
            "expendableBelow": -3, "startupTaints": ["a:b", "c"], "enforceMinimum": true});
        assert_eq!(json!(read(words).unwrap()), expected);
    }

    #[test]
    fn a_switch_is_read_as_go_reads_it() {
        for (values, expected) in [("1 t T TRUE True", true), ("0 f F FALSE False", false)] {
            for value in values.split(' ') {
                let word = format!("--dry-run={value}");
                assert_eq!(read(&word).unwrap().dry_run, expected, "{word}");
                let passed_on = with(&word, |meaning| meaning.words());
                assert_eq!(passed_on, [format!("--dry-run={expected}")]);
            }
        }
    }

    #[test]
    fn the_limit_on_gpus_is_the_sum_over_their_types() {
        let words = "--gpu-total=t4:0:9 --gpu-total=a100:0:2 --gpu-total=t4:0:4";
        assert_eq!(read(words).unwrap().max_gpus, Some(6));
        assert_eq!(read("--v=1").unwrap().max_gpus, None);
    }

    #[test]
    fn a_value_that_cannot_be_read_is_refused() {
        for word in [
            "--memory-total=0:32Gi",
            "--memory-total=32",
            "--cores-total=9:3",
            "--cores-total=a:0:3",
            "--max-nodes-total",
            "--max-nodes-total=010",
            "--max-nodes-total=-1",
            "--max-nodes-total=1:2",
            "--gpu-total=0:4",
            "--gpu-total=t4:0:many",
            "--expendable-pods-priority-cutoff=low",
            "--startup-taint=",
            "--dry-run=yes",
        ] {
            let said = read(word).unwrap_err();
            let flag = word.split('=').next().unwrap();
            assert!(
                said.to_string().contains(&format!("{flag} needs")),
                "{said}"
            );
        }
    }

    #[test]
    fn only_a_floor_or_a_stop_lets_empty_nodes_stay() {
        for (words, expected) in [
            ("--scale-down-enabled=0", Some(false)),
            ("--scale-down-enabled=0 --scale-down-enabled", Some(true)),
            ("--cores-total=4:64", Some(false)),
            ("--cores-total=4:64 --cores-total=0:64", Some(true)),
            ("--gpu-total=t4:1:4 --gpu-total=a100:0:4", Some(false)),
            ("--scale-down-utilization-threshold=0.0", Some(false)),
            ("--scale-down-utilization-threshold=0.1", Some(true)),
            ("--max-scale-down-parallelism 0", Some(false)),
            ("--max-scale-down-parallelism=none", None),
        ] {
            let removes = with(words, |meaning| meaning.removes_empty_nodes().ok());
            assert_eq!(removes, expected, "{words}");
        }
    }
}
