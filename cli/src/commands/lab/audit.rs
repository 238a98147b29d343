//! `nodelab audit`.

use anyhow::Result;
use nodelab_input::{Time, Timers};

use super::{Exit, Output, inspected::Inspected, output::table};
use crate::audit::{Finding, audit};

#[derive(clap::Args)]
#[command(after_help = "It only reads. It exits 1 if it finds anything.

Example:
  nodelab audit --cloud aws --node-group-auto-discovery asg:tag=k8s.io/cluster-autoscaler/prod --wait 5m")]
pub(crate) struct Args {
    /// Look again after this long and keep only what is still so, to pass over instances that are booting
    #[arg(long, value_name = "TIME")]
    wait: Option<Time>,
    #[command(flatten)]
    inspected: Inspected,
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let (cluster, provider) = args.inspected.connect().await?;
    let mut found = audit(&cluster, &*provider).await?;
    if let Some(wait) = args.wait
        && !found.findings.is_empty()
    {
        output.note(format_args!("looking again in {wait}"));
        tokio::time::sleep(wait.resolve(&Timers::default())).await;
        let first = std::mem::replace(&mut found, audit(&cluster, &*provider).await?).findings;
        found.findings.retain(|again| {
            first
                .iter()
                .any(|seen| (seen.kind, &seen.subject) == (again.kind, &again.subject))
        });
    }
    for what in found.unchecked.iter() {
        output.note(format_args!("not checked: {what}"));
    }
    let price = |hourly: f64| format!("${hourly:.3}/h");
    let row = |f: &Finding| {
        [
            f.kind.into(),
            f.subject.clone(),
            f.hourly_cost.map(price).unwrap_or_default(),
            f.detail.clone(),
        ]
    };
    let mut text = table(
        ["FINDING", "SUBJECT", "COST", ""],
        found.findings.iter().map(row),
    );
    if let Some(hourly) = found
        .findings
        .iter()
        .filter_map(|finding| finding.hourly_cost)
        .reduce(|a, b| a + b)
    {
        text += &format!(
            "\n\nWhere prices are known this costs {}, or ${:.0} in 30 days.",
            price(hourly),
            hourly * 720.0
        );
    }
    output.result(
        &found,
        if found.findings.is_empty() {
            "nothing found"
        } else {
            &text
        },
    );
    Ok(if found.findings.is_empty() {
        Exit::Success
    } else {
        Exit::Failure
    })
}
