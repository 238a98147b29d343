//! The reference core, plugged in through the public `Core` trait.

use std::time::Duration;

use async_trait::async_trait;
use nodelab_autoscaler::{Autoscaler, Settings};
use nodelab_conformance::{Core, CoreContext, CoreError, Feature};
use nodelab_input::format_duration;
use serde_json::json;

use crate::connect;

/// The reference autoscaler in this process, over the real provider of the mock's cloud.
#[derive(Clone, Debug, Default)]
pub struct Reference {
    flags: Vec<String>,
}

impl Reference {
    /// Adds a flag of `nodelab autoscale`, which wins over what the suite would set.
    #[must_use]
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// The settings for a run: its timers and the scenario's `core` section. It also writes the
    /// priority ConfigMap, if the scenario has priorities.
    pub async fn prepare(&self, context: &CoreContext) -> Result<Settings, CoreError> {
        let priorities = &context.settings().priorities;
        if !priorities.is_empty() {
            context.apply(priority_config_map(priorities)).await?;
        }
        let name = |flag: &str| flag.split('=').next().map(str::to_owned);
        let is_kept = |flag: &String| self.flags.iter().all(|own| name(own) != name(flag));
        let flags = timer_flags(context)
            .chain(setting_flags(context))
            .filter(is_kept);
        Settings::from_flags(flags.chain(self.flags.iter().cloned()))
            .map_err(CoreError::cannot_start)
    }
}

#[async_trait]
impl Core for Reference {
    fn name(&self) -> &str {
        "reference"
    }

    fn supports(&self, _feature: Feature) -> bool {
        true
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        let settings = self.prepare(&context).await?;
        let provider = connect::to_mock(context.mock(), context.tuning())
            .await
            .map_err(CoreError::cannot_start)?;
        let autoscaler = Autoscaler::new(context.client(), provider, settings);
        Ok(autoscaler
            .with_identity(context.identity())
            .with_seed(context.seed())
            .run()
            .await?)
    }
}

/// With production's timers each of these is Cluster Autoscaler's default.
fn timer_flags(context: &CoreContext) -> impl Iterator<Item = String> {
    let timers = context.timers();
    // A Lease counts in whole seconds.
    let lease = (timers.scan * 3 / 2).max(Duration::from_secs(3));
    let flags = [
        ("scan-interval", timers.scan),
        ("max-node-provision-time", timers.provision),
        ("max-node-startup-time", timers.provision),
        ("initial-node-group-backoff-duration", timers.backoff),
        ("max-node-group-backoff-duration", timers.backoff * 6),
        ("node-group-backoff-reset-timeout", timers.backoff * 36),
        ("scale-down-unneeded-time", timers.unneeded),
        ("scale-down-unready-time", timers.unneeded * 2),
        ("scale-down-delay-after-add", timers.unneeded),
        ("scale-down-delay-after-failure", timers.scan * 18),
        ("unremovable-node-recheck-timeout", timers.unneeded / 2),
        (
            "node-delete-delay-after-taint",
            (timers.scan / 2).max(Duration::from_secs(1)),
        ),
        ("max-pod-eviction-time", timers.scan * 12),
        ("leader-elect-lease-duration", lease),
        ("leader-elect-renew-deadline", lease * 2 / 3),
        ("leader-elect-retry-period", lease * 2 / 15),
    ];
    flags
        .into_iter()
        .map(|(name, value)| format!("--{name}={}", format_duration(value)))
}

fn setting_flags(context: &CoreContext) -> Vec<String> {
    let settings = context.settings();
    let priority = (!settings.priorities.is_empty()).then_some("priority");
    let expanders: Vec<_> = priority
        .into_iter()
        .chain(settings.expanders.iter().map(|e| e.as_str()))
        .collect();
    let flags = [
        Some(format!("--leader-elect={}", settings.replica_count() > 1)),
        Some(format!(
            "--balance-similar-node-groups={}",
            settings.balance
        )),
        Some(format!(
            "--enforce-node-group-min-size={}",
            settings.enforce_minimum
        )),
        Some(format!("--dry-run={}", settings.dry_run)),
        (!expanders.is_empty()).then(|| format!("--expander={}", expanders.join(","))),
        settings
            .max_nodes
            .map(|nodes| format!("--max-nodes-total={nodes}")),
        settings
            .max_cpus
            .map(|cpus| format!("--cores-total=0:{cpus}")),
        settings
            .max_memory_gib
            .map(|gib| format!("--memory-total=0:{gib}")),
        settings
            .expendable_below
            .map(|cutoff| format!("--expendable-pods-priority-cutoff={cutoff}")),
    ];
    let taints = settings
        .startup_taints
        .iter()
        .map(|key| format!("--startup-taint={key}"));
    flags.into_iter().flatten().chain(taints).collect()
}

/// The priority expander's ConfigMap. Group ids end in the group's name on every cloud.
pub(super) fn priority_config_map(groups: &[String]) -> serde_json::Value {
    let line = |(rank, name): (usize, &String)| {
        format!(
            "{}: [{}]\n",
            10 * (groups.len() - rank),
            json!(format!("(^|/){}$", regex::escape(name)))
        )
    };
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "kube-system", "name": "cluster-autoscaler-priority-expander"},
        "data": {"priorities": groups.iter().enumerate().map(line).collect::<String>()},
    })
}
