//! What the page plots: the bars of a sweep, and the data from which its script draws a timeline.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::html::sentence;
use crate::{
    Outcome, Row, Verdict,
    figures::{dollars, percent, seconds},
    timeline::{LoadHistory, Timeline},
};

/// One panel for each figure that some row has. A bar has up to three lengths, the shortest first.
pub(super) fn panels(rows: &[Row]) -> Vec<Value> {
    let panel = |title: &str, show: fn(f64) -> String, lengths: fn(&Row) -> Vec<f64>| {
        let longest = rows
            .iter()
            .flat_map(lengths)
            .reduce(f64::max)
            .filter(|it| *it > 0.0)?;
        let bar = |row: &Row| {
            let mut lengths = lengths(row);
            if row.verdict == Verdict::Skip {
                lengths.clear();
            }
            let mut texts: Vec<_> = lengths.iter().map(|it| show(*it)).collect();
            texts.dedup();
            let shares = lengths
                .iter()
                .map(|it| (1000.0 * it / longest).round() / 10.0);
            json!({"id": row.id, "verdict": row.verdict, "text": texts.join(" / "), "shares": Vec::from_iter(shares)})
        };
        Some(json!({"title": title, "bars": Vec::from_iter(rows.iter().map(bar))}))
    };
    let waits = |row: &Row| {
        let waits = row.wait_seconds;
        Vec::from([waits.p50, waits.p95, waits.max].map(|it| it as f64))
    };
    let panels = [
        panel("How long pods waited: p50 / p95 / longest", seconds, waits),
        panel("Cost", dollars, |row| Vec::from_iter(row.cost)),
        panel("Load unserved, in the worst workload", percent, |row| {
            Vec::from_iter(row.unserved_percent)
        }),
    ];
    panels.into_iter().flatten().collect()
}

/// A run as `timeline.js` describes it, as JSON that is safe inside a `script` element.
pub(super) fn timeline(result: &Outcome, timeline: &Timeline, most_events: usize) -> String {
    // A failure is explained by what came just before it.
    let skipped = match result.verdict > Verdict::Pass {
        true => timeline.moments.len().saturating_sub(most_events),
        false => 0,
    };
    let events = timeline.moments[skipped..].iter().take(most_events);
    let events = events.map(|it| json!([it.at_ms, it.lane, sentence(it), it.group, it.workload]));
    let sizes = timeline.sizes.iter().map(|(group, sizes)| {
        let points = sizes
            .iter()
            .map(|it| json!([it.at_ms, it.target, it.ready]));
        (group, Vec::from_iter(points))
    });
    let loads = (timeline.loads.iter()).map(|(workload, history)| (workload, load_points(history)));
    let failures = (result.findings.iter()).filter(|it| it.verdict == Verdict::Fail);
    let data = json!({
        "length": result.elapsed_ms.max(1),
        "faults": timeline.faults,
        "failures": Vec::from_iter(failures.map(|it| json!([it.at_ms, it.rule]))),
        "events": Vec::from_iter(events),
        "eventsLeftOut": timeline.moments.len().saturating_sub(most_events),
        "sizes": BTreeMap::from_iter(sizes),
        "pending": timeline.pending,
        "costs": timeline.hourly_costs,
        "loads": BTreeMap::from_iter(loads),
    });
    data.to_string().replace('<', "\\u003c")
}

fn load_points(history: &LoadHistory) -> Vec<Value> {
    let round = |level: f64| (level * 100.0).round() / 100.0;
    let mut samples = history.samples.clone();
    samples.dedup_by_key(|it| (it.load, it.served, it.replicas, it.ready));
    let points = samples.iter();
    points
        .map(|it| {
            json!([
                it.at_ms,
                round(it.load),
                round(it.served),
                it.replicas,
                it.ready
            ])
        })
        .collect()
}
