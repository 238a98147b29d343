//! What a sweep varies: the value of one `--vary`.

use std::str::FromStr;

/// Each timer, with the flag of Cluster Autoscaler that is equivalent to it, if there is one.
const TIMERS: [(&str, Option<&str>); 5] = [
    ("scan", Some("--scan-interval")),
    ("boot", None),
    ("provision", Some("--max-node-provision-time")),
    ("backoff", Some("--initial-node-group-backoff-duration")),
    ("unneeded", None),
];

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub(super) name: String,
    pub(super) values: Vec<String>,
}

/// Where a value takes effect.
#[derive(PartialEq)]
pub(super) enum Place {
    /// The value names the core.
    Core,
    /// The value goes to a flag of the core.
    Flag,
    /// The value goes to this path in the scenario.
    File(String),
}

impl Axis {
    pub(super) fn place(&self) -> Place {
        let name = self.name.as_str();
        match TIMERS
            .iter()
            .find(|(timer, flag)| *timer == name || *flag == Some(name))
        {
            Some((timer, _)) => Place::File(format!("timers.{timer}")),
            None if name == "core" => Place::Core,
            None if name.starts_with('-') => Place::Flag,
            None => Place::File(name.into()),
        }
    }

    /// Returns what the axis changes. A timer and its equivalent flag give the same name.
    pub(super) fn subject(&self) -> String {
        match self.place() {
            Place::File(path) => path,
            Place::Core | Place::Flag => self.name.clone(),
        }
    }

    /// Whether it is one of the two flags that together make the timer `unneeded`.
    pub(super) fn is_part_of_unneeded(&self) -> bool {
        ["--scale-down-unneeded-time", "--scale-down-delay-after-add"].contains(&self.name.as_str())
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text
            .split_once('=')
            .ok_or("write WHAT=A,B, such as boot=2m,8m")?;
        let mut depth = 0;
        let is_separator = |c: char| {
            depth += i32::from("[{".contains(c)) - i32::from("]}".contains(c));
            c == ',' && depth == 0
        };
        let written: Vec<_> = list.split(is_separator).map(str::trim).collect();
        if depth != 0 {
            return Err("its brackets do not match".into());
        }
        // This is how nearly every chain of expanders is written.
        if name == "--expander" && written.len() > 1 && written[0] == "priority" {
            let rest = written[1..].join(",");
            return Err(format!(
                "this may be one chain or several expanders; write [priority,{rest}] for the chain, or [priority],{rest} for a row each"
            ));
        }
        let mut values: Vec<String> = Vec::new();
        for value in written {
            // In a file, brackets make a list.
            let inside = value.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
            let value = match inside {
                Some(inside) if name.starts_with('-') => inside,
                _ => value,
            };
            if values.iter().any(|earlier| earlier == value) {
                return Err(format!("{value} is there twice"));
            }
            values.push(value.into());
        }
        Ok(Self {
            name: name.into(),
            values,
        })
    }
}
