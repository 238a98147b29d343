//! `index.html`: one file, with no script and nothing to fetch.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::{Environment, context};
use serde::Serialize;
use serde_json::{Value, json};

use super::chart::{Chart, clock, sentence};
use crate::{
    Outcome, Report, Verdict,
    timeline::{Stages, Timeline},
};

/// Past this many results, as in chaos, those that passed are only counted.
const MOST_RUNS: usize = 1000;
const MOST_EVENTS: usize = 150;

#[derive(Serialize)]
struct Run<'a> {
    result: &'a Outcome,
    findings: Vec<Value>,
    remarks: Vec<String>,
    chart: Option<Chart>,
    facts: Vec<(String, String)>,
    stages: Vec<Value>,
    events: Vec<Value>,
    events_left_out: usize,
}

pub(super) fn render(report: &Report) -> Result<String, minijinja::Error> {
    let is_crowded = report.results.len() > MOST_RUNS;
    let shown = report
        .results
        .iter()
        .filter(|result| !is_crowded || result.verdict > Verdict::Pass);
    let runs: Vec<_> = shown.take(MOST_RUNS).map(Run::of).collect();
    let clouds: BTreeSet<_> = runs.iter().map(|run| run.result.cloud.as_str()).collect();
    let mut cells = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (index, run) in runs.iter().enumerate() {
        cells
            .entry(run.result.id.as_str())
            .or_default()
            .insert(run.result.cloud.as_str(), index);
    }
    let mut rows: Vec<_> = cells.iter().collect();
    rows.sort_by_key(|(_, row)| {
        row.values()
            .all(|index| runs[*index].result.verdict <= Verdict::Pass)
    });
    let rows: Vec<_> = (rows.into_iter())
        .map(|(id, row)| json!({"id": id, "cells": clouds.iter().map(|cloud| row.get(cloud)).collect::<Vec<_>>()}))
        .collect();
    let totals = [Verdict::Pass, Verdict::Fail, Verdict::Error, Verdict::Skip]
        .map(|verdict| (verdict, report.count(verdict)));
    let left_out = report.results.len() - runs.len();
    let pods_lost = report.pods_lost();
    let (parts, remarks) = (report.parts(), report.remarks());
    let page = context! { subject => report.subject, version => report.nodelab, totals, pods_lost, parts, remarks, clouds, rows, runs, left_out };
    // The name's ending turns escaping on.
    Environment::new().render_named_str("index.html", include_str!("page.html"), page)
}

impl<'a> Run<'a> {
    fn of(result: &'a Outcome) -> Self {
        let timeline = result.timeline.as_ref();
        let moments = timeline.map_or(&[][..], |timeline| &timeline.moments);
        // A failure is explained by what came just before it.
        let first = if result.verdict > Verdict::Pass {
            moments.len().saturating_sub(MOST_EVENTS)
        } else {
            0
        };
        let events = moments[first..].iter().take(MOST_EVENTS);
        Self {
            result,
            findings: result
                .findings
                .iter()
                .map(|f| json!({"at": clock(f.at_ms), "finding": f}))
                .collect(),
            remarks: result.remarks(),
            chart: timeline.map(|timeline| Chart::of(result, timeline)),
            facts: timeline
                .map(|timeline| facts(result, timeline))
                .unwrap_or_default(),
            stages: timeline.map(stage_bars).unwrap_or_default(),
            events: events
                .map(|m| json!({"at": clock(m.at_ms), "lane": m.lane, "text": sentence(m)}))
                .collect(),
            events_left_out: moments.len().saturating_sub(MOST_EVENTS),
        }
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
    let spikes = timeline.loads.iter().filter_map(|(name, history)| {
        let spike = history.spike.as_ref()?;
        Some(bar(
            format!("From spike to served, {name}"),
            spike.reaction_ms,
            &spike.stages,
        ))
    });
    capacity.chain(spikes).collect()
}
