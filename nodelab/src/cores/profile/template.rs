//! Text with `${placeholders}`.

use std::{collections::BTreeMap, time::Duration};

use nodelab_conformance::{CoreContext, CoreSettings};
use nodelab_input::{Problem, Time, Timers, format_duration};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Timer, Via};

const NAMES: [(&str, Option<Via>); 16] = [
    ("kubeconfig", None),
    ("dir", None),
    ("profileDir", None),
    ("identity", None),
    ("seed", None),
    ("cloud", None),
    ("region", None),
    ("leaderElect", None),
    ("expanderChain", None),
    ("callDeadline", None),
    ("strategy", None),
    ("grpc", Some(Via::ExternalGrpc)),
    ("mock.url", Some(Via::Native)),
    ("mock.address", Some(Via::Native)),
    ("mock.authority", Some(Via::Native)),
    ("groups", Some(Via::Native)),
];
const CALL_DEADLINE: Duration = Duration::from_secs(60);

/// Text in which `${name}` stands for a value of the run, `${2 scan}` for a time, and `$$` for `$`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Template(String);

enum Part<'a> {
    Text(&'a str),
    Name(&'a str),
    Longest(Vec<Time>),
    Seconds(Time),
}

fn parse(mut text: &str) -> Result<Vec<Part<'_>>, Problem> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once('$') {
        parts.push(Part::Text(before));
        let Some(inside) = after.strip_prefix('{') else {
            parts.push(Part::Text("$"));
            text = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let (inside, rest) = inside
            .split_once('}')
            .filter(|(inside, _)| !inside.contains('\n'))
            .ok_or_else(|| Problem::new("a ${ is not closed"))?;
        parts.push(placeholder(inside.trim())?);
        text = rest;
    }
    parts.push(Part::Text(text));
    Ok(parts)
}

fn placeholder(text: &str) -> Result<Part<'_>, Problem> {
    let call = |name| text.strip_prefix(name)?.strip_suffix(')');
    Ok(if let Some(times) = call("max(") {
        Part::Longest(times.split(',').map(str::parse).collect::<Result<_, _>>()?)
    } else if let Some(time) = call("seconds(") {
        Part::Seconds(time.parse()?)
    } else {
        (text.parse()).map_or(Part::Name(text), |time| Part::Longest(vec![time]))
    })
}

fn check_name(name: &str, via: Option<Via>) -> Result<(), Problem> {
    if let Some(setting) = name.strip_prefix("core.") {
        let schema = schemars::schema_for!(CoreSettings);
        let known = schema.get("properties").and_then(Value::as_object);
        let known: Vec<_> = known.iter().flat_map(|map| map.keys().cloned()).collect();
        if known.iter().any(|key| key == setting) {
            return Ok(());
        }
        let known = known.join(", ");
        return Err(Problem::new(format!(
            "${{{name}}} is not a setting; there are {known}"
        )));
    }
    match NAMES.iter().find(|(known, _)| *known == name) {
        Some((_, Some(only))) if via != Some(*only) => Err(Problem::new(format!(
            "${{{name}}} has a value only in wiring with `via: {only}`"
        ))),
        Some(_) => Ok(()),
        None => Err(Problem::new(format!(
            "${{{name}}} is not a time, core.SETTING or one of {}",
            NAMES.map(|(name, _)| name).join(", ")
        ))),
    }
}

impl Template {
    /// `via` is that of the wiring that the text is part of.
    pub(super) fn check(&self, via: Option<Via>) -> Result<(), Problem> {
        parse(&self.0)?.iter().try_for_each(|part| match part {
            Part::Name(name) => check_name(name, via),
            _ => Ok(()),
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it has the placeholder of this name.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        let parts = parse(&self.0).unwrap_or_default();
        (parts.iter()).any(|part| matches!(part, Part::Name(it) if *it == name))
    }

    /// Whether it has a time that depends on this timer.
    pub(crate) fn carries(&self, timer: Timer) -> bool {
        let usual = Timers::default();
        let mut longer = Timers::default();
        *timer.place(&mut longer) *= 2;
        let depends = |time: &Time| time.resolve(&usual) != time.resolve(&longer);
        (parse(&self.0).unwrap_or_default().iter()).any(|part| match part {
            Part::Longest(times) => times.iter().any(depends),
            Part::Seconds(time) => depends(time),
            Part::Text(_) | Part::Name(_) => false,
        })
    }

    /// Fills in the placeholders. The text is repeated for each item of a list value, and left out if a value is not
    /// set.
    pub(crate) fn render(&self, values: &Values) -> Vec<String> {
        values.render(&self.0)
    }

    /// Renders each line separately, as [`render`](Self::render) does, and joins the results.
    pub(crate) fn render_file(&self, values: &Values) -> String {
        let lines = self.0.split_inclusive('\n');
        lines.flat_map(|line| values.render(line)).collect()
    }
}

/// What the placeholders stand for in one run.
#[derive(Clone)]
pub(crate) struct Values {
    pub(crate) timers: Timers,
    /// The timers before a sweep moved any.
    pub(crate) units: Timers,
    named: BTreeMap<String, Vec<String>>,
}

impl Values {
    /// Returns the values that follow from the scenario.
    pub(crate) fn of(context: &CoreContext) -> Self {
        let mut values = Self::new(context.timers(), context.settings());
        values.set("identity", context.identity());
        values.set("seed", context.seed());
        values.set("cloud", context.mock().cloud());
        values.set("region", context.mock().region());
        values
    }

    pub(crate) fn new(timers: Timers, settings: &CoreSettings) -> Self {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let fields = serde_json::to_value(settings).unwrap_or_default();
        let named = fields
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| {
                let items = value.as_array().map_or(std::slice::from_ref(value), |v| v);
                (format!("core.{key}"), items.iter().map(text).collect())
            });
        let mut values = Self {
            timers: timers.counting_in(None),
            units: timers.units(),
            named: named.collect(),
        };
        // A profile's own times are meant as they are written.
        values.timers.minute = Timers::default().minute;
        values.set("leaderElect", settings.replica_count() > 1);
        if settings.node_pools {
            values.set("strategy", "node-pools");
        }
        let deadline = settings.call_deadline.map(|time| time.resolve(&timers));
        values.set(
            "callDeadline",
            format_duration(deadline.unwrap_or(CALL_DEADLINE)),
        );
        let priority = (!settings.priorities.is_empty()).then_some("priority");
        let others = settings.expanders.iter().map(|expander| expander.as_str());
        let chain: Vec<_> = priority.into_iter().chain(others).collect();
        if !chain.is_empty() {
            values.set("expanderChain", chain.join(","));
        }
        values
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.set_list(name, vec![value.to_string()]);
    }

    pub(crate) fn set_list(&mut self, name: &str, items: Vec<String>) {
        self.named.insert(name.into(), items);
    }

    fn render(&self, checked: &str) -> Vec<String> {
        let mut texts = vec![String::new()];
        for part in parse(checked).unwrap_or_default() {
            let items = match part {
                Part::Text(text) => vec![text.to_owned()],
                Part::Name(name) => self.named.get(name).cloned().unwrap_or_default(),
                Part::Longest(times) => {
                    let longest = times.iter().map(|time| time.resolve(&self.timers)).max();
                    vec![format_duration(longest.unwrap_or_default())]
                }
                Part::Seconds(time) => {
                    vec![time.resolve(&self.timers).as_secs_f64().ceil().to_string()]
                }
            };
            texts = (texts.iter())
                .flat_map(|text| items.iter().map(move |item| format!("{text}{item}")))
                .collect();
        }
        texts
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values() -> Values {
        let mut settings = CoreSettings::default();
        settings.startup_taints = vec!["a".into(), "${seed}".into()];
        settings.max_cpus = Some(8);
        Values::new(Timers::default(), &settings)
    }

    #[test]
    fn a_list_repeats_the_text_and_an_unset_value_drops_it() {
        for (text, expected) in [
            ("-t=${core.startupTaints}", &["-t=a", "-t=${seed}"][..]),
            ("-n=${core.maxNodes}", &[]),
            ("0:${core.maxCpus}", &["0:8"]),
            ("${6 backoff} ${max(scan, 12s)}", &["30m 12s"]),
            ("${seconds(0.05 scan)}", &["1"]),
            ("$1 $$ $${HOME}", &["$1 $ ${HOME}"]),
        ] {
            let template = Template(text.into());
            template.check(None).unwrap();
            assert_eq!(template.render(&values()), expected);
        }
        let file = Template("cpus: ${core.maxCpus}\nnodes: ${core.maxNodes}\nend\n".into());
        assert_eq!(file.render_file(&values()), "cpus: 8\nend\n");
    }

    proptest! {
        #[test]
        fn any_text_is_refused_or_rendered(text in "([$]|[{}(),é\n]|max|scan|seed|2 ){0,12}") {
            let template = Template(text);
            if template.check(None).is_ok() {
                prop_assert!(template.render(&values()).len() <= 1);
            }
        }
    }
}
