//! Lays out a run's timeline, in the coordinates of the page's SVG.

use std::{collections::BTreeMap, time::Duration};

use nodelab_input::format_duration;
use serde::Serialize;

use crate::{
    Outcome, Verdict,
    timeline::{Lane, Moment, Timeline},
};

const LEFT: f64 = 110.0;
const WIDTH: f64 = 870.0;
const ROW: f64 = 22.0;
const PLOT: f64 = 46.0;
const GAP: f64 = 14.0;
/// Marks closer together than this become one.
const MARK_SPACING: f64 = 7.0;
const MOST_PLOTS: usize = 12;
const MOST_FAULTS: usize = 16;
const LANES: [(Lane, &str); 5] = [
    (Lane::Pods, "pods"),
    (Lane::Decisions, "decisions"),
    (Lane::Cloud, "cloud"),
    (Lane::Nodes, "nodes"),
    (Lane::Scheduling, "scheduling"),
];

#[derive(Serialize)]
pub(super) struct Chart {
    left: f64,
    right: f64,
    height: f64,
    ticks: Vec<Label>,
    faults: Vec<Shade>,
    lanes: Vec<Row>,
    plots: Vec<Plot>,
    violations: Vec<Label>,
}

#[derive(Serialize)]
struct Label {
    x: f64,
    text: String,
}

#[derive(Serialize)]
struct Shade {
    x: f64,
    width: f64,
    y: f64,
    text: String,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    y: f64,
    marks: Vec<Label>,
}

/// What was wanted, as a line, against what there was, as an area.
#[derive(Serialize)]
struct Plot {
    name: String,
    legend: &'static str,
    top: f64,
    bottom: f64,
    most: String,
    wanted: String,
    actual: String,
}

struct Layout {
    span_ms: u64,
    y: f64,
}

impl Chart {
    pub(super) fn of(result: &Outcome, timeline: &Timeline) -> Self {
        let mut layout = Layout {
            span_ms: result.elapsed_ms.max(1),
            y: 8.0,
        };
        let mut faults = Vec::new();
        for span in timeline.faults.iter().take(MOST_FAULTS) {
            let (x, end) = (
                layout.x(span.from_ms),
                layout.x(span.to_ms.unwrap_or(u64::MAX)),
            );
            let text = if span.id.starts_with(&span.kind) {
                span.kind.clone()
            } else {
                format!("{} ({})", span.kind, span.id)
            };
            faults.push(Shade {
                x,
                width: (end - x).max(3.0),
                y: layout.take(16.0),
                text,
            });
        }
        let lanes = LANES.map(|(lane, name)| {
            let marks = layout.marks(timeline.moments.iter().filter(|moment| moment.lane == lane));
            Row {
                name,
                y: layout.take(ROW) + ROW / 2.0,
                marks,
            }
        });
        let mut plots = Vec::new();
        for (name, history) in timeline.loads.iter().take(MOST_PLOTS) {
            let samples = history.samples.iter();
            plots.push(layout.plot(
                name,
                "load / served",
                samples.clone().map(|s| (s.at_ms, s.load, s.served)),
            ));
            plots.push(layout.plot(
                name,
                "replicas / ready",
                samples.map(|s| (s.at_ms, s.replicas.into(), s.ready.into())),
            ));
        }
        let mut groups: Vec<_> = timeline.sizes.iter().collect();
        groups.sort_by_key(|(_, sizes)| sizes.len() < 2);
        for (name, sizes) in groups.into_iter().take(MOST_PLOTS) {
            plots.push(
                layout.plot(
                    name,
                    "target / ready",
                    sizes
                        .iter()
                        .map(|s| (s.at_ms, s.target.into(), s.ready.into())),
                ),
            );
        }
        let failures = result
            .findings
            .iter()
            .filter(|finding| finding.verdict == Verdict::Fail);
        Self {
            left: LEFT,
            right: LEFT + WIDTH,
            height: layout.y + GAP / 2.0,
            ticks: layout.ticks(),
            violations: failures
                .map(|finding| Label {
                    x: layout.x(finding.at_ms),
                    text: finding.rule.clone(),
                })
                .collect(),
            faults,
            lanes: lanes.into(),
            plots,
        }
    }
}

impl Layout {
    fn x(&self, at_ms: u64) -> f64 {
        (LEFT + WIDTH * at_ms.min(self.span_ms) as f64 / self.span_ms as f64).round()
    }

    /// The top of the next strip of this height.
    fn take(&mut self, height: f64) -> f64 {
        self.y += height;
        self.y - height
    }

    fn ticks(&self) -> Vec<Label> {
        let round_seconds = [
            1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400,
        ];
        let step = round_seconds
            .into_iter()
            .map(|s| s * 1000)
            .find(|step| self.span_ms / step < 10)
            .unwrap_or(self.span_ms / 8);
        (0..=self.span_ms / step)
            .map(|n| Label {
                x: self.x(n * step),
                text: clock(n * step),
            })
            .collect()
    }

    fn marks<'a>(&self, moments: impl Iterator<Item = &'a Moment>) -> Vec<Label> {
        const LINES_SHOWN: usize = 6;
        let mut clusters: Vec<(f64, Vec<&Moment>)> = Vec::new();
        for moment in moments {
            match clusters
                .last_mut()
                .filter(|(x, _)| self.x(moment.at_ms) - x < MARK_SPACING)
            {
                Some((_, cluster)) => cluster.push(moment),
                None => clusters.push((self.x(moment.at_ms), vec![moment])),
            }
        }
        let label = |(x, cluster): (f64, Vec<&Moment>)| {
            let lines = cluster
                .iter()
                .take(LINES_SHOWN)
                .map(|moment| format!("{}  {}", clock(moment.at_ms), sentence(moment)));
            let more = (cluster.len() > LINES_SHOWN)
                .then(|| format!("and {} more", cluster.len() - LINES_SHOWN));
            Label {
                x,
                text: lines.chain(more).collect::<Vec<_>>().join("\n"),
            }
        };
        clusters.into_iter().map(label).collect()
    }

    fn plot(
        &mut self,
        name: &str,
        legend: &'static str,
        samples: impl Iterator<Item = (u64, f64, f64)> + Clone,
    ) -> Plot {
        let top = self.take(GAP + PLOT) + GAP;
        let bottom = top + PLOT;
        let most = samples.clone().fold(1.0, |most: f64, (_, wanted, actual)| {
            most.max(wanted).max(actual)
        });
        // The last sample of each pixel is all that can be seen.
        let columns: BTreeMap<_, _> = samples
            .map(|(at, wanted, actual)| (self.x(at) as u32, [wanted, actual]))
            .collect();
        let [wanted, actual] = [0, 1].map(|series| {
            let steps = columns
                .iter()
                .map(|(x, values)| format!("H{x}V{:.1}", bottom - PLOT * values[series] / most));
            format!(
                "M{LEFT} {bottom}{}H{}",
                steps.collect::<String>(),
                LEFT + WIDTH
            )
        });
        Plot {
            name: name.into(),
            legend,
            top,
            bottom,
            most: format!("{most:.0}"),
            wanted,
            actual: format!("{actual}V{bottom}Z"),
        }
    }
}

/// A time to the second, or to a tenth in the first minute.
pub(super) fn clock(at_ms: u64) -> String {
    let unit = if at_ms < 60_000 { 100 } else { 1000 };
    format_duration(Duration::from_millis(at_ms / unit * unit))
}

pub(super) fn sentence(moment: &Moment) -> String {
    match moment.count {
        0 | 1 => format!("{} {}", moment.subject, moment.what),
        count => format!(
            "{} {} (and {} more like it)",
            moment.subject,
            moment.what,
            count - 1
        ),
    }
}
