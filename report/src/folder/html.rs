//! `index.html`: one file, with nothing to fetch. Only its timelines need its script.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use minijinja::{Environment, context};
use serde::Serialize;
use serde_json::{Value, json};

use super::{causes::Causes, plots};
use crate::{
    Figures, Outcome, Report, Row, Verdict, answers,
    timeline::{Moment, Stages, Timeline},
};

/// Past this many results, as in chaos, those that passed are only counted.
const MOST_RUNS: usize = 1000;
/// The runs of a page share this many events, but each gets at least `LEAST_EVENTS`.
const EVENTS_A_PAGE: usize = 20_000;
const LEAST_EVENTS: usize = 150;
/// With more failures than this, none is unfolded at first.
const MOST_UNFOLDED: usize = 5;

#[derive(Serialize)]
struct Run<'a> {
    result: &'a Outcome,
    /// The seed, which tells the run from the others of its row, if there are any.
    seed: Option<u64>,
    is_open: bool,
    findings: Vec<Value>,
    figures: Vec<[String; 3]>,
    remarks: Vec<String>,
    timeline: Option<String>,
    facts: Vec<(String, String)>,
    stages: Vec<Value>,
}

pub(super) fn render(report: &Report, is_live: bool) -> Result<String, minijinja::Error> {
    let is_crowded = report.results.len() > MOST_RUNS;
    let is_bad = |result: &Outcome| result.verdict > Verdict::Pass;
    let shown = (report.results.iter()).filter(|result| !is_crowded || is_bad(result));
    let mut shown: Vec<_> = shown.take(MOST_RUNS).collect();
    shown.sort_by_key(|result| !is_bad(result));

    let has_seeds = report.runs_by_row().len() < report.results.len();
    let bad = shown.iter().filter(|result| is_bad(result)).count();
    let most_events = (EVENTS_A_PAGE / shown.len().max(1)).max(LEAST_EVENTS);
    let runs = shown.iter().map(|result| Run {
        seed: has_seeds.then_some(result.seed),
        is_open: shown.len() == 1 || (is_bad(result) && bad <= MOST_UNFOLDED),
        ..Run::of(result, most_events)
    });
    let runs: Vec<_> = runs.collect();
    let totals = [Verdict::Fail, Verdict::Error, Verdict::Pass, Verdict::Skip]
        .map(|verdict| (verdict, report.count(verdict)));
    let sweep = (has_seeds || !report.varied.is_empty()).then(|| sweep(report, &shown));
    let page = context! {
        subject => report.subject,
        version => report.nodelab,
        verdict => report.verdict(),
        pods_lost => report.pods_lost(),
        parts => report.parts(),
        remarks => report.remarks(),
        left_out => report.results.len() - runs.len(),
        matrix => (sweep.is_none() && shown.len() > 1).then(|| matrix(&shown)),
        style => include_str!("page.css"),
        script => include_str!("timeline.js"),
        is_live, totals, sweep, runs,
    };
    // The name's ending turns escaping on.
    Environment::new().render_named_str("index.html", include_str!("page.html"), page)
}

fn sweep(report: &Report, shown: &[&Outcome]) -> Value {
    let rows = report.rows();
    let line = |row: &Row| {
        let run = (shown.iter()).position(|run| run.id == row.id && run.cloud == row.cloud);
        json!({"cells": row.cells(), "verdict": row.verdict, "run": run})
    };
    json!({
        "varied": report.varied,
        "seeds": rows.iter().map(|row| row.runs).max(),
        "answers": answers(&rows),
        "warnings": Vec::from_iter(rows.iter().flat_map(Row::warnings)),
        "panels": plots::panels(&rows),
        "headings": Row::HEADINGS,
        "rows": Vec::from_iter(rows.iter().map(line)),
    })
}

/// Scenarios by cloud, each cell the index of a run. Those that went wrong come first.
fn matrix(shown: &[&Outcome]) -> Value {
    let clouds: BTreeSet<_> = shown.iter().map(|run| run.cloud.as_str()).collect();
    let mut cells = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (index, run) in shown.iter().enumerate() {
        cells
            .entry(run.id.as_str())
            .or_default()
            .insert(run.cloud.as_str(), index);
    }
    let mut rows: Vec<_> = cells.iter().collect();
    rows.sort_by_key(|(_, row)| {
        row.values()
            .all(|index| shown[*index].verdict <= Verdict::Pass)
    });
    let rows = rows.iter().map(|(id, row)| json!({"id": id, "cells": Vec::from_iter(clouds.iter().map(|cloud| row.get(cloud)))}));
    json!({"rows": Vec::from_iter(rows), "clouds": clouds})
}

impl<'a> Run<'a> {
    fn of(result: &'a Outcome, most_events: usize) -> Self {
        let timeline = result.timeline.as_ref();
        let findings = result.findings.iter().map(|finding| {
            let causes = match timeline {
                Some(timeline) if finding.verdict == Verdict::Fail => {
                    Some(Causes::of(finding, timeline))
                }
                _ => None,
            };
            json!({"at": clock(finding.at_ms), "finding": finding, "causes": causes})
        });
        Self {
            result,
            seed: None,
            is_open: false,
            findings: findings.collect(),
            figures: result.figures.iter().flat_map(Figures::lines).collect(),
            remarks: result.remarks(),
            timeline: timeline.map(|timeline| plots::timeline(result, timeline, most_events)),
            facts: timeline
                .map(|timeline| facts(result, timeline))
                .unwrap_or_default(),
            stages: timeline.map(stage_bars).unwrap_or_default(),
        }
    }
}

/// A time to the second, or to a tenth in the first minute.
pub(super) fn clock(at_ms: u64) -> String {
    let unit = if at_ms < 60_000 { 100 } else { 1000 };
    nodelab_input::format_duration(Duration::from_millis(at_ms / unit * unit))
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

/// A time, with what it stands for if the run's timers were shortened.
fn with_equivalent(millis: u64, timeline: &Timeline) -> String {
    match timeline.time_scale {
        scale if scale > 1.01 => format!(
            "{} (about {} in production)",
            clock(millis),
            clock((millis as f64 * scale) as u64)
        ),
        _ => clock(millis),
    }
}

fn facts(result: &Outcome, timeline: &Timeline) -> Vec<(String, String)> {
    let mut facts = vec![
        (
            "length".to_owned(),
            with_equivalent(result.elapsed_ms, timeline),
        ),
        ("seed".to_owned(), result.seed.to_string()),
        (
            "instances wasted".to_owned(),
            timeline.instances_wasted.to_string(),
        ),
    ];
    let clock = result.clock.clone();
    facts.extend(clock.map(|clock| ("clock".to_owned(), clock)));
    if result.figures.is_some() {
        return facts;
    }
    facts.extend(
        timeline
            .cost
            .map(|cost| ("cost".to_owned(), format!("${cost:.2}"))),
    );
    for (name, history) in timeline
        .loads
        .iter()
        .filter(|(_, history)| history.offered > 0.0)
    {
        facts.push((
            format!("{name} unserved"),
            format!("{:.1}%", 100.0 * history.unserved / history.offered),
        ));
    }
    facts
}

fn stage_bars(timeline: &Timeline) -> Vec<Value> {
    let bar = |title: String, reaction_ms: u64, stages: &Stages| {
        let parts = [
            ("reaction", reaction_ms),
            ("decision", stages.decision_ms),
            ("launch", stages.launch_ms),
            ("boot", stages.boot_ms),
            ("start", stages.start_ms),
        ];
        let parts = parts
            .into_iter()
            .filter(|(_, ms)| *ms > 0)
            .map(|(name, ms)| json!({"name": name, "ms": ms, "time": clock(ms)}));
        let total = with_equivalent(reaction_ms + stages.total_ms(), timeline);
        json!({"title": title, "total": total, "parts": parts.collect::<Vec<_>>()})
    };
    let title = match timeline.pods_pending {
        0 => "Time to capacity".to_owned(),
        pending => format!("Time to capacity, leaving out {pending} still pending"),
    };
    let capacity = timeline
        .time_to_capacity
        .iter()
        .map(|stages| bar(title.clone(), 0, stages));
    let spikes = (timeline.loads.iter()).filter_map(|(name, history)| Some((name, history.spike?)));
    let spikes = spikes
        .max_by_key(|(_, spike)| spike.reaction_ms.saturating_add(spike.stages.total_ms()))
        .map(|(name, spike)| {
            bar(
                format!("From spike to served, {name}"),
                spike.reaction_ms,
                &spike.stages,
            )
        });
    capacity.chain(spikes).collect()
}
