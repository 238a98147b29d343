//! Choosing instance types by their attributes.

use super::catalogue;
use crate::{MachineType, clouds::ec2};

/// A range that includes both ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Range {
    pub(super) min: Option<i64>,
    pub(super) max: Option<i64>,
}

impl Range {
    fn exactly(amount: i64) -> Self {
        Self {
            min: Some(amount),
            max: Some(amount),
        }
    }

    fn holds(self, amount: i64) -> bool {
        self.min.is_none_or(|min| amount >= min) && self.max.is_none_or(|max| amount <= max)
    }
}

/// The attributes that the catalogue can answer for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Requirements {
    pub(super) cpu: Range,
    pub(super) memory_mib: Range,
    pub(super) accelerators: Range,
    /// The least and the most GiB of memory per CPU.
    pub(super) gib_per_cpu: [Option<f64>; 2],
    /// `included`, `required` or, as when absent, `excluded`.
    pub(super) burstable: Option<String>,
    pub(super) bare_metal: Option<String>,
    pub(super) cpu_manufacturers: Vec<String>,
    pub(super) accelerator_types: Vec<String>,
    pub(super) accelerator_manufacturers: Vec<String>,
    /// Names with `*` for any text.
    pub(super) allowed: Vec<String>,
    pub(super) excluded: Vec<String>,
}

impl Requirements {
    /// Asks for types of the same size and kind.
    pub(super) fn like(machine: &MachineType) -> Self {
        let required_if = |is: bool| is.then(|| "required".to_owned());
        let with_gpus = |word: &str| Vec::from_iter((machine.gpus > 0).then(|| word.to_owned()));
        Self {
            cpu: Range::exactly(machine.cpu.into()),
            memory_mib: Range::exactly(machine.memory_mib()),
            accelerators: Range::exactly(
                catalogue::accelerators(machine)
                    .map_or(0, |it| it.count)
                    .into(),
            ),
            burstable: required_if(catalogue::is_burstable(machine)),
            bare_metal: required_if(catalogue::is_metal(machine)),
            accelerator_types: with_gpus("gpu"),
            accelerator_manufacturers: with_gpus("nvidia"),
            ..Self::default()
        }
    }

    pub(super) fn admit(&self, machine: &MachineType) -> bool {
        let wants = |choice: &Option<String>, is: bool| match choice.as_deref() {
            Some("included") => true,
            Some("required") => is,
            _ => !is,
        };
        let lists = |words: &[String], word: &str| {
            words.is_empty() || words.iter().any(|listed| listed == word)
        };
        let names = |patterns: &[String]| {
            patterns
                .iter()
                .any(|pattern| matches(pattern, &machine.name))
        };
        let spelled = |maker: &str| match maker {
            "AWS" => "amazon-web-services".to_owned(),
            other => other.to_lowercase(),
        };
        let (kind, maker, count) = match catalogue::accelerators(machine) {
            Some(it) if it.cores.is_some() => ("inference", spelled(&it.maker), it.count),
            Some(it) => ("gpu", spelled(&it.maker), it.count),
            None => ("", String::new(), 0),
        };
        let gib_per_cpu = machine.memory_mib() as f64 / 1024.0 / f64::from(machine.cpu);
        let [least, most] = self.gib_per_cpu;
        least.is_none_or(|least| gib_per_cpu >= least)
            && most.is_none_or(|most| gib_per_cpu <= most)
            && self.cpu.holds(machine.cpu.into())
            && self.memory_mib.holds(machine.memory_mib())
            && self.accelerators.holds(count.into())
            && wants(&self.burstable, catalogue::is_burstable(machine))
            && wants(&self.bare_metal, catalogue::is_metal(machine))
            && lists(
                &self.cpu_manufacturers,
                &spelled(&ec2::details(machine).maker),
            )
            && lists(&self.accelerator_types, kind)
            && lists(&self.accelerator_manufacturers, &maker)
            && (self.allowed.is_empty() || names(&self.allowed))
            && !names(&self.excluded)
    }
}

/// Whether a text fits a pattern in which `*` stands for anything.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text
        .strip_prefix(first)
        .and_then(|text| text.strip_suffix(last));
    between
        .and_then(|text| {
            middle
                .split('*')
                .try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_pattern_matches_as_its_regular_expression_does(pattern in "[ab*]{0,6}", text in "[ab]{0,6}") {
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(super::matches(&pattern, &text), regex.is_match(&text));
        }
    }
}
