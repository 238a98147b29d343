//! Auto Scaling groups under the shared driver layer.

mod failures;
mod loan;
mod machines;
mod resize;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use nodelab_provider_api::{
    Applied, BrokenGroup, Error, ErrorKind, Instance, Leftover, LeftoverKind, NodeInfo, Result,
    driver::{Driver, GroupState, Listing, PRICE_TAG, tagged_price},
};
use tokio::time::Instant;

pub(crate) use self::loan::LOAN_TAG;
use crate::{
    api::{Api, Asg, Member},
    discovery::{self, Selection},
    template::{self, Templates},
};

pub(crate) struct AwsDriver {
    api: Api,
    selection: Selection,
    templates: Templates,
    failures: failures::Failures,
    machines: machines::Machines,
    resizer: resize::Resizer,
}

pub(crate) struct Detail {
    asg: Asg,
    warm_pool: Vec<Member>,
}

type State = GroupState<Arc<Detail>>;

impl AwsDriver {
    pub(crate) fn new(api: Api, selection: Selection) -> Self {
        Self {
            api,
            selection,
            templates: Templates::default(),
            failures: failures::Failures::default(),
            machines: machines::Machines::default(),
            resizer: resize::Resizer::default(),
        }
    }

    /// Our groups by name, each as described or with what is wrong with it.
    async fn describe_all(&self) -> Result<BTreeMap<String, Result<Asg>>> {
        let autoscaling = &self.api.autoscaling;
        let selection = &self.selection;
        let mut described = Vec::new();
        if !selection.tags.is_empty() {
            described = autoscaling.groups_tagged(&selection.tags).await?;
        }
        let mut names: Vec<_> = selection.named.keys().cloned().collect();
        names.retain(|name| described.iter().all(|group| group.name != *name));
        described.extend(autoscaling.groups_named(&names).await?);

        let missing = |name: String| {
            let error = Error::new(
                ErrorKind::NotFound,
                format!(
                    "there is no Auto Scaling group {name} in {}",
                    self.api.session.region
                ),
            );
            (name, Err(error))
        };
        let ours = described
            .into_iter()
            .filter(|group| selection.includes(&group.name, &group.tags));
        Ok(names
            .into_iter()
            .map(missing)
            .chain(ours.map(|group| (group.name, group.asg)))
            .collect())
    }

    /// Reads the group's warm pool, or returns nothing on failure. A warm pool provides no capacity, so
    /// the group is usable without it.
    async fn warm_pool(&self, asg: &Asg) -> Vec<Member> {
        if !asg.has_warm_pool {
            return Vec::new();
        }
        let pool = self.api.autoscaling.warm_pool(&asg.name).await;
        pool.inspect_err(
            |error| tracing::warn!(group = asg.name, %error, "cannot read the warm pool"),
        )
        .unwrap_or_default()
    }

    fn state(&self, mut detail: Detail) -> State {
        detail
            .warm_pool
            .retain(|warm| detail.asg.members.iter().all(|member| member.id != warm.id));
        let detail = Arc::new(detail);
        let asg = &detail.asg;
        let bounds = self
            .selection
            .named
            .get(&asg.name)
            .copied()
            .unwrap_or(asg.bounds);
        let mut state = GroupState::new(&asg.name, bounds, asg.desired, detail.clone());
        state.instances = self.machines.instances(detail.members());
        state.launch_failure = suspension(asg).or_else(|| self.failures.current(&asg.name));
        state.busy = self.resizer.awaits_resize(&self.api, asg);
        state.surplus_is_harmless = asg.is_all_protected() && !asg.tags.contains_key(LOAN_TAG);
        state.created.clone_from(&asg.created);
        state.cluster_marks = discovery::cluster_marks(&asg.tags);
        state.template_revision = template::revision(asg);
        state.options = template::options(&asg.tags);
        state.hourly_price = tagged_price(asg.tags.get(PRICE_TAG));
        state
    }

    async fn terminate(&self, instance: &Instance, decrement: bool) -> Result<()> {
        let id = instance
            .cloud_name
            .as_deref()
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "the instance has no id"))?;
        self.api.autoscaling.terminate(id, decrement).await
    }
}

impl Detail {
    fn members(&self) -> impl Iterator<Item = &Member> {
        self.asg.members.iter().chain(&self.warm_pool)
    }
}

/// Returns an error if the group's launches are suspended. AWS would accept a resize and record no activity.
fn suspension(asg: &Asg) -> Option<Error> {
    let error = || {
        Error::new(
            ErrorKind::Configuration,
            format!("group {}: its Launch process is suspended", asg.name),
        )
    };
    asg.launch_suspended.then(error)
}

#[async_trait]
impl Driver for AwsDriver {
    type Detail = Arc<Detail>;

    fn name(&self) -> &str {
        "aws"
    }

    fn gpu_label(&self) -> Option<&str> {
        Some("k8s.amazonaws.com/accelerator")
    }

    async fn leftovers(&self) -> Result<Vec<Leftover>> {
        let mut leftovers = self.api.ec2.leftovers().await?;
        let groups = self.describe_all().await?.into_values().flatten();
        let lent = groups.filter(|asg| asg.tags.contains_key(LOAN_TAG));
        leftovers.extend(lent.map(|asg| Leftover::new(LeftoverKind::Protection, asg.name)));
        Ok(leftovers)
    }

    async fn list(&self) -> Result<Listing<Self::Detail>> {
        let described = self.describe_all().await?;
        self.failures.retain(|name| described.contains_key(name));
        self.resizer.retain(|name| described.contains_key(name));
        let mut listing = Listing::default();
        let mut details = Vec::new();
        for (name, asg) in described {
            match asg {
                Ok(asg) => {
                    self.failures.follow(&self.api, &asg).await;
                    self.resizer.tidy(&self.api, &asg).await;
                    details.push(Detail {
                        warm_pool: self.warm_pool(&asg).await,
                        asg,
                    });
                }
                Err(error) => listing.broken.push(BrokenGroup::new(name, error)),
            }
        }
        let members: Vec<_> = details.iter().flat_map(Detail::members).collect();
        self.machines.learn(&self.api, &members).await;
        listing.groups = details
            .into_iter()
            .map(|detail| self.state(detail))
            .collect();
        Ok(listing)
    }

    /// Reads the group. Its size is read last, so that it is as fresh as possible for the write.
    async fn read(&self, group: &State) -> Result<State> {
        let attempts = self
            .failures
            .look_before_write(&self.api, &group.id)
            .await?;
        let mut asg = self.api.autoscaling.group(&group.id).await?;
        if !self.selection.includes(&asg.name, &asg.tags) {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!(
                    "group {} no longer has the tags that made it ours",
                    asg.name
                ),
            ));
        }
        if self.resizer.take_over(&self.api, &asg).await {
            asg = self.api.autoscaling.group(&group.id).await?;
        }
        self.failures.judge(&asg, attempts.as_deref());
        Ok(self.state(Detail {
            asg,
            warm_pool: group.detail.warm_pool.clone(),
        }))
    }

    async fn template(&self, group: &State) -> Result<NodeInfo> {
        self.templates.build(&self.api, &group.detail.asg).await
    }

    async fn increase(&self, group: &State, count: u32) -> Result<()> {
        if let Some(error) = suspension(&group.detail.asg) {
            return Err(error);
        }
        let desired = group.target.saturating_add(count);
        let outcome = self
            .resizer
            .set(&self.api, &group.detail.asg, desired)
            .await;
        if !outcome
            .as_ref()
            .is_err_and(|error| error.applied() == Applied::No)
        {
            self.failures.start_afresh(&group.id, desired);
        }
        outcome
    }

    async fn cancel(&self, group: &State, count: u32) -> Result<()> {
        let desired = group.target.saturating_sub(count);
        self.resizer
            .set(&self.api, &group.detail.asg, desired)
            .await
    }

    /// Terminates the instances with one call each, so that each has its own outcome.
    async fn delete(&self, _group: &State, instances: &[Instance]) -> Vec<Result<()>> {
        // Stopping before the deadline keeps the outcomes so far. At the deadline they would all become
        // unknown.
        let began = Instant::now();
        let allowed = self.api.session.calls.tuning().call_timeout / 2;
        let mut outcomes: Vec<Result<()>> = Vec::new();
        for instance in instances {
            // After a throttle the read is old, so the rest go back to the layer that reads again.
            let throttle = (outcomes.last()).filter(|last| {
                (last.as_ref()).is_err_and(|error| error.kind() == ErrorKind::Throttled)
            });
            outcomes.push(match throttle {
                Some(throttle) => throttle.clone(),
                None if began.elapsed() > allowed => Err(Error::new(
                    ErrorKind::Timeout,
                    "the instances before it used up the time",
                )),
                None => self.terminate(instance, true).await,
            });
        }
        outcomes
    }

    async fn replace(&self, group: &State, instance: &Instance) -> Result<()> {
        let outcome = self.terminate(instance, false).await;
        if outcome.is_ok() && !group.detail.asg.is_short() {
            self.failures.start_afresh(&group.id, group.target);
        }
        outcome
    }
}
