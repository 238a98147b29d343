//! `nodelab groups`.

use std::sync::Arc;

use anyhow::{Result, bail};
use nodelab_provider_api::{
    CloudProvider, Deletion, Error, ErrorKind, Instance, InstanceId, InstanceState, NodeGroup,
    Removed, driver::Tuning,
};
use serde_json::{Value, json};

use super::{Exit, Output, output::table, shutdown_signal, signals::exit_at_second_signal};
use crate::connect::CloudArgs;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodelab groups list --cloud aws --mock http://127.0.0.1:4566
  nodelab groups increase workers 2 --cloud aws --node-group-auto-discovery asg:tag=k8s.io/cluster-autoscaler/prod")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the groups that discovery finds
    #[command(
        after_help = "Example:\n  nodelab groups list --cloud aws --mock http://127.0.0.1:4566"
    )]
    List {
        #[command(flatten)]
        cloud: CloudArgs,
    },
    /// Show a group with its instances and its template
    #[command(
        after_help = "Example:\n  nodelab groups show workers --cloud aws --mock http://127.0.0.1:4566"
    )]
    Show {
        #[command(flatten)]
        group: Named,
    },
    /// Raise a group's target
    #[command(
        after_help = "Example:\n  nodelab groups increase workers 2 --cloud aws --mock http://127.0.0.1:4566"
    )]
    Increase {
        #[command(flatten)]
        group: Named,
        /// How many instances to add
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        count: u32,
    },
    /// Cancel instances that were asked for and never delivered
    #[command(
        after_help = "Example:\n  nodelab groups decrease workers 1 --cloud aws --mock http://127.0.0.1:4566"
    )]
    Decrease {
        #[command(flatten)]
        group: Named,
        /// The most instances to cancel
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        count: u32,
    },
    /// End instances and lower the target by as many. It does not drain their Nodes
    #[command(
        after_help = "Example:\n  nodelab groups delete workers aws:///us-east-1a/i-0123456789abcdef0 --cloud aws --mock http://127.0.0.1:4566"
    )]
    Delete {
        #[command(flatten)]
        group: Named,
        /// The instances
        #[arg(required = true, value_name = "PROVIDER_ID")]
        ids: Vec<String>,
        /// Do not ask before ending machines that may hold pods. Without a terminal it never asks
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Named {
    /// The group's name or id
    name: String,
    #[command(flatten)]
    cloud: CloudArgs,
}

impl Named {
    async fn find(&self) -> Result<Arc<dyn NodeGroup>> {
        Ok(self
            .cloud
            .connect(Tuning::default())
            .await?
            .node_group(&self.name)
            .await?)
    }
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    carry_out(args.command, output).await.or_else(|error| {
        let is_refusal = |error: &Error| {
            !matches!(
                error.kind(),
                ErrorKind::NotFound
                    | ErrorKind::Unavailable
                    | ErrorKind::Timeout
                    | ErrorKind::Configuration
            )
        };
        if !error.downcast_ref().is_some_and(is_refusal) {
            return Err(error);
        }
        output.error(&error);
        Ok(Exit::Failure)
    })
}

async fn carry_out(command: Command, output: &Output) -> Result<Exit> {
    match command {
        Command::List { cloud } => list(&*cloud.connect(Tuning::default()).await?, output).await?,
        Command::Show { group } => show(&*group.find().await?, output).await?,
        Command::Increase { group, count } => {
            let group = group.find().await?;
            unless_stopped(&*group, group.increase(count), output).await?;
            let summary = summary(&*group).await?;
            output.result(
                &summary,
                format_args!("{}: the target is now {}", group.name(), summary["target"]),
            );
        }
        Command::Decrease { group, count } => {
            let group = group.find().await?;
            let cancelled = unless_stopped(&*group, group.decrease_target(count), output).await?;
            let mut summary = summary(&*group).await?;
            summary["cancelled"] = cancelled.into();
            output.result(
                &summary,
                format_args!(
                    "{}: cancelled {cancelled}; the target is now {}",
                    group.name(),
                    summary["target"]
                ),
            );
        }
        Command::Delete { group, ids, yes } => {
            let group = group.find().await?;
            let ids: Vec<_> = ids.into_iter().map(InstanceId::from).collect();
            if !yes && !is_agreed(&*group, &ids, output).await? {
                output.error(&anyhow::anyhow!("nothing was deleted"));
                return Ok(Exit::Failure);
            }
            return delete(&*group, &ids, output).await;
        }
    }
    Ok(Exit::Success)
}

/// Runs a write. At a signal, a write that has not been sent is abandoned, and one that has been sent is finished: AWS,
/// for example, protects the instances from scale-in during a decrease.
async fn unless_stopped<T>(
    group: &dyn NodeGroup,
    write: impl Future<Output = Result<T, Error>>,
    output: &Output,
) -> Result<T> {
    let stop = shutdown_signal()?;
    tokio::select! {
        biased;
        () = stop => {}
        written = write => return Ok(written?),
    }
    tokio::spawn(exit_at_second_signal(*output));
    // Writes to a group take turns, so this one, which does nothing, ends after the other has.
    drop(group.delete(&[]).await);
    let name = group.name();
    bail!("interrupted; the change may have been made, see `nodelab groups show {name}`")
}

/// Asks the user to confirm the deletion, if there is a terminal and any of the instances may hold pods.
async fn is_agreed(group: &dyn NodeGroup, ids: &[InstanceId], output: &Output) -> Result<bool> {
    let instances = group.instances().await?;
    let name_if_in_use = |id: &InstanceId| {
        let listed = instances.iter().find(|it| it.id.as_ref() == Some(id));
        match listed.map(|it| (&it.state, &it.node_name)) {
            Some((state, _)) if state.is_undelivered() || *state == InstanceState::Deleting => None,
            Some((_, Some(node))) => Some(format!("{id} (Node {node})")),
            // An instance that is not listed yet may be listed by the time of the write.
            _ => Some(id.to_string()),
        }
    };
    let in_use: Vec<_> = ids.iter().filter_map(name_if_in_use).collect();
    if in_use.is_empty() {
        return Ok(true);
    }
    let warning = format!(
        "these machines may hold pods, which will end without being drained:\n  {}",
        in_use.join("\n  ")
    );
    Ok(output.confirm(warning)?.unwrap_or(true))
}

async fn summary(group: &dyn NodeGroup) -> Result<Value> {
    let bounds = group.bounds();
    let target = group.target_size().await?;
    Ok(
        json!({"id": group.id(), "name": group.name(), "min": bounds.min, "max": bounds.max, "target": target}),
    )
}

fn summary_table(summaries: &[Value]) -> String {
    let cell = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let rows = summaries
        .iter()
        .map(|group| ["name", "min", "max", "target", "id"].map(|key| cell(&group[key])));
    table(["NAME", "MIN", "MAX", "TARGET", "ID"], rows)
}

async fn list(provider: &dyn CloudProvider, output: &Output) -> Result<()> {
    let found = provider.node_groups().await?;
    for broken in &found.broken {
        output.note(format_args!("warning: {}: {}", broken.id, broken.error));
    }
    let mut summaries = Vec::new();
    for group in &found.groups {
        summaries.push(summary(&**group).await?);
    }
    output.result(&summaries, summary_table(&summaries));
    Ok(())
}

async fn show(group: &dyn NodeGroup, output: &Output) -> Result<()> {
    let mut json = summary(group).await?;
    let instances = group.instances().await?;
    let failure = |instance: &Instance| match &instance.state {
        InstanceState::Failed(error) => Some(error.clone()),
        _ => None,
    };
    let id = |instance: &Instance| instance.id.as_ref().map(InstanceId::to_string);
    let rows = instances.iter().map(|instance| {
        let note = failure(instance)
            .map(|error| error.to_string())
            .or(instance.node_name.clone());
        [
            instance.state.as_str().into(),
            id(instance).unwrap_or("-".into()),
            note.unwrap_or_default(),
        ]
    });
    let mut text = vec![
        summary_table(std::slice::from_ref(&json)),
        table(["STATE", "PROVIDER ID", "NODE OR ERROR"], rows),
    ];
    let describe = |instance: &Instance| {
        let error = failure(instance)
            .map(|e| json!({"kind": e.kind(), "code": e.code(), "message": e.message()}));
        json!({"providerId": id(instance), "state": instance.state.as_str(), "nodeName": instance.node_name, "error": error})
    };
    json["instances"] = instances.iter().map(describe).collect();
    match group.template().await {
        Ok(template) => {
            text.push(format!(
                "TEMPLATE\n{}",
                serde_saphyr::to_string(&template.node)?.trim_end()
            ));
            json["template"] = serde_json::to_value(&template.node)?;
        }
        Err(error) => {
            output.note(format_args!("warning: there is no template: {error}"));
            json["template"] = Value::Null;
        }
    }
    output.result(&json, text.join("\n\n"));
    Ok(())
}

async fn delete(group: &dyn NodeGroup, ids: &[InstanceId], output: &Output) -> Result<Exit> {
    let deletions = unless_stopped(group, group.delete(ids), output).await?;
    let outcome = |deletion: &Deletion| match &deletion.outcome {
        Ok(Removed::Now) => "deleted",
        Ok(Removed::Already) => "already-deleted",
        Err(_) => "refused",
    };
    let error = |deletion: &Deletion| deletion.outcome.as_ref().err().map(Error::to_string);
    let json: Vec<_> = deletions
        .iter()
        .map(|d| json!({"providerId": d.id.as_str(), "outcome": outcome(d), "error": error(d)}))
        .collect();
    let rows = deletions.iter().map(|d| {
        [
            d.id.to_string(),
            outcome(d).into(),
            error(d).unwrap_or_default(),
        ]
    });
    output.result(&json, table(["PROVIDER ID", "OUTCOME", ""], rows));
    Ok(
        if deletions.iter().all(|deletion| deletion.outcome.is_ok()) {
            Exit::Success
        } else {
            Exit::Failure
        },
    )
}
