//! The calls to Auto Scaling.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use aws_sdk_autoscaling::{
    Client,
    config::{
        ConfigBag, Intercept, RuntimeComponents,
        interceptors::AfterDeserializationInterceptorContextRef,
    },
    types::{AutoScalingGroup, Filter, Tag, builders::TagBuilder},
};
use nodelab_provider_api::{Error, ErrorKind, Result};
use tower::BoxError;

use super::{
    Asg, Launch, LaunchAttempt, LaunchData, Member, Session, activities,
    errors::{from_sdk, incomplete},
};
use crate::discovery::WantedTag;

const GROUPS_A_PAGE: usize = 100;
const ACTIVITIES_A_PAGE: i32 = 20;
const MOST_ACTIVITY_PAGES: usize = 10;

pub(crate) struct AutoScaling {
    session: Session,
    client: Client,
}

/// A group that was listed, whether or not it makes sense.
pub(crate) struct Described {
    pub(crate) name: String,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) asg: Result<Asg>,
}

impl Described {
    fn read(group: AutoScalingGroup) -> Self {
        let tags = group.tags().iter().map(|tag| {
            (
                tag.key.clone().unwrap_or_default(),
                tag.value.clone().unwrap_or_default(),
            )
        });
        let tags: BTreeMap<_, _> = tags.collect();
        Self {
            asg: Asg::read(&group, tags.clone()),
            tags,
            name: group.auto_scaling_group_name.unwrap_or_default(),
        }
    }
}

/// Counts the desired capacities in a reply, because the SDK reads a missing one as 0.
#[derive(Clone, Debug, Default)]
struct SizeCounter(Arc<AtomicUsize>);

impl Intercept for SizeCounter {
    fn name(&self) -> &'static str {
        "SizeCounter"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = str::from_utf8(context.response().body().bytes().unwrap_or_default())
            .unwrap_or_default();
        self.0.store(
            body.matches("</DesiredCapacity>").count(),
            Ordering::Relaxed,
        );
        Ok(())
    }
}

fn tag(group: &str, key: &str) -> TagBuilder {
    let of_group = Tag::builder().resource_type("auto-scaling-group");
    of_group.resource_id(group).key(key)
}

impl AutoScaling {
    /// How many instances one call can protect.
    pub(crate) const PROTECTION_BATCH: usize = 50;

    pub(super) fn new(session: Session) -> Self {
        Self {
            client: Client::new(&session.sdk_config()),
            session,
        }
    }

    pub(crate) async fn groups_tagged(&self, tags: &[WantedTag]) -> Result<Vec<Described>> {
        let filter = |(key, value): &WantedTag| match value {
            Some(value) => Filter::builder()
                .name(format!("tag:{key}"))
                .values(value)
                .build(),
            None => Filter::builder().name("tag-key").values(key).build(),
        };
        self.groups(None, Some(tags.iter().map(filter).collect()))
            .await
    }

    /// Describes the groups with these names. Names that AWS does not know are left out.
    pub(crate) async fn groups_named(&self, names: &[String]) -> Result<Vec<Described>> {
        let mut groups = Vec::new();
        for batch in names.chunks(GROUPS_A_PAGE) {
            groups.extend(self.groups(Some(batch.to_vec()), None).await?);
        }
        Ok(groups)
    }

    pub(crate) async fn group(&self, name: &str) -> Result<Asg> {
        let found = self
            .groups_named(&[name.to_owned()])
            .await?
            .into_iter()
            .find(|group| group.name == name);
        found
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::NotFound,
                    format!("group {name} no longer exists"),
                )
            })?
            .asg
    }

    async fn groups(
        &self,
        names: Option<Vec<String>>,
        filters: Option<Vec<Filter>>,
    ) -> Result<Vec<Described>> {
        const OPERATION: &str = "DescribeAutoScalingGroups";
        let request = (self.client.describe_auto_scaling_groups())
            .set_auto_scaling_group_names(names)
            .set_filters(filters)
            .max_records(GROUPS_A_PAGE as i32);
        let page = |token| {
            let request = request.clone().set_next_token(token);
            let sizes = SizeCounter::default();
            async move {
                let page = request
                    .customize()
                    .interceptor(sizes.clone())
                    .send()
                    .await
                    .map_err(|error| from_sdk(OPERATION, &error))?;
                let mut groups = page.auto_scaling_groups.unwrap_or_default();
                if groups
                    .iter()
                    .any(|group| group.auto_scaling_group_name().is_none_or(str::is_empty))
                {
                    return Err(incomplete(OPERATION, "AutoScalingGroupName"));
                }
                if sizes.0.load(Ordering::Relaxed) < groups.len() {
                    for group in &mut groups {
                        group.desired_capacity.take_if(|size| *size == 0);
                    }
                }
                Ok((
                    groups.into_iter().map(Described::read).collect(),
                    page.next_token,
                ))
            }
        };
        self.session.read_pages(OPERATION, page).await
    }

    pub(crate) async fn warm_pool(&self, group: &str) -> Result<Vec<Member>> {
        const OPERATION: &str = "DescribeWarmPool";
        let page = |token| async move {
            let request = self
                .client
                .describe_warm_pool()
                .auto_scaling_group_name(group)
                .set_next_token(token);
            let page = request
                .send()
                .await
                .map_err(|error| from_sdk(OPERATION, &error))?;
            Ok((
                page.instances().iter().filter_map(Member::read).collect(),
                page.next_token,
            ))
        };
        self.session.read_pages(OPERATION, page).await
    }

    /// Returns the latest launches. AWS lists unfinished activities first, so this reads on past them.
    pub(crate) async fn launch_attempts(&self, group: &str) -> Result<Vec<LaunchAttempt>> {
        const OPERATION: &str = "DescribeScalingActivities";
        let pages = &AtomicUsize::new(1);
        let page = |token: Option<String>| async move {
            let size = if token.is_some() {
                100
            } else {
                ACTIVITIES_A_PAGE
            };
            let request = self
                .client
                .describe_scaling_activities()
                .auto_scaling_group_name(group)
                .max_records(size);
            let page = request
                .set_next_token(token)
                .send()
                .await
                .map_err(|error| from_sdk(OPERATION, &error))?;
            let is_enough = page.activities().iter().any(activities::is_finished)
                || pages.fetch_add(1, Ordering::Relaxed) >= MOST_ACTIVITY_PAGES;
            let attempts = page
                .activities()
                .iter()
                .filter_map(LaunchAttempt::read)
                .collect();
            let next = if is_enough { None } else { page.next_token };
            Ok((attempts, next))
        };
        self.session.read_pages(OPERATION, page).await
    }

    /// How many launches are under way whose instances this description lacks.
    pub(crate) async fn unlisted_launches(&self, asg: &Asg) -> Result<u32> {
        let is_unlisted = |attempt: &LaunchAttempt| {
            let is_it = |member: &Member| Some(&member.id) == attempt.instance.as_ref();
            u32::from(!attempt.is_finished && !asg.members.iter().any(is_it))
        };
        match self.launch_attempts(&asg.name).await {
            // Waiting would not help, and protection must come off in the end.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(0),
            attempts => Ok(attempts?.iter().map(is_unlisted).sum()),
        }
    }

    /// What an instance refresh under way makes the group launch, in place of its own configuration.
    pub(crate) async fn refreshed_launch(&self, group: &str) -> Result<Option<Launch>> {
        const OPERATION: &str = "DescribeInstanceRefreshes";
        let request = (self.client.describe_instance_refreshes())
            .auto_scaling_group_name(group)
            .max_records(1);
        let send = || self.session.send(OPERATION, request.clone().send());
        let reply = self.session.calls.read(OPERATION, send).await?;
        let newest = reply.instance_refreshes().first();
        let under_way = newest.filter(|it| {
            it.status().is_some_and(|status| {
                ["Pending", "InProgress", "Baking"].contains(&status.as_str())
            })
        });
        let desired = under_way.and_then(|it| it.desired_configuration());
        let launch =
            desired.map(|it| Launch::read(it.launch_template(), it.mixed_instances_policy()));
        Ok(launch.filter(|it| it.source.is_some()))
    }

    pub(crate) async fn launch_configuration(&self, name: &str) -> Result<LaunchData> {
        const OPERATION: &str = "DescribeLaunchConfigurations";
        let page = |token| async move {
            let request = self
                .client
                .describe_launch_configurations()
                .launch_configuration_names(name)
                .set_next_token(token);
            let page = request
                .send()
                .await
                .map_err(|error| from_sdk(OPERATION, &error))?;
            Ok((
                page.launch_configurations.unwrap_or_default(),
                page.next_token,
            ))
        };
        let found = self
            .session
            .read_pages(OPERATION, page)
            .await?
            .into_iter()
            .next();
        let found = found.ok_or_else(|| {
            Error::new(
                ErrorKind::Configuration,
                format!("the launch configuration {name} does not exist"),
            )
        })?;
        let volumes = found.block_device_mappings().iter().filter_map(|mapping| {
            Some((
                mapping.device_name.clone()?,
                u32::try_from(mapping.ebs()?.volume_size?).ok()?,
            ))
        });
        Ok(LaunchData {
            volumes: volumes.collect(),
            instance_type: found.instance_type,
            image: found.image_id,
            requirements: None,
            cpu_options: (None, None),
        })
    }

    pub(crate) async fn set_desired(&self, group: &str, desired: u32) -> Result<()> {
        self.send_desired(group, desired, false).await
    }

    /// Returns false, with nothing changed, if the group is in a scaling activity or its cooldown.
    pub(crate) async fn set_desired_if_quiet(&self, group: &str, desired: u32) -> Result<bool> {
        match self.send_desired(group, desired, true).await {
            Err(error) if error.code() == Some("ScalingActivityInProgress") => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    async fn send_desired(&self, group: &str, desired: u32, honor_cooldown: bool) -> Result<()> {
        const OPERATION: &str = "SetDesiredCapacity";
        let desired = i32::try_from(desired).map_err(|_| {
            Error::new(
                ErrorKind::OutOfBounds,
                format!("AWS takes no size as large as {desired}"),
            )
        })?;
        let request = self
            .client
            .set_desired_capacity()
            .auto_scaling_group_name(group)
            .desired_capacity(desired)
            .honor_cooldown(honor_cooldown);
        let send = || self.session.send(OPERATION, request.clone().send());
        self.session.calls.write(OPERATION, send).await.map(drop)
    }

    /// Terminates an instance. The request is sent only once: AWS does not say whether a repeat would
    /// lower the size again.
    pub(crate) async fn terminate(&self, instance: &str, decrement: bool) -> Result<()> {
        const OPERATION: &str = "TerminateInstanceInAutoScalingGroup";
        let request = self
            .client
            .terminate_instance_in_auto_scaling_group()
            .instance_id(instance)
            .should_decrement_desired_capacity(decrement);
        let send = || self.session.send(OPERATION, request.clone().send());
        self.session.calls.write(OPERATION, send).await.map(drop)
    }

    pub(crate) async fn set_tags(
        &self,
        group: &str,
        tags: &BTreeMap<String, String>,
    ) -> Result<()> {
        const OPERATION: &str = "CreateOrUpdateTags";
        let tags = (tags.iter()).map(|(key, value)| {
            tag(group, key)
                .value(value)
                .propagate_at_launch(false)
                .build()
        });
        let request = (self.client.create_or_update_tags()).set_tags(Some(tags.collect()));
        let send = || self.session.send(OPERATION, request.clone().send());
        (self.session.calls.idempotent_write(OPERATION, send).await).map(drop)
    }

    pub(crate) async fn delete_tags(
        &self,
        group: &str,
        keys: impl Iterator<Item = &String>,
    ) -> Result<()> {
        const OPERATION: &str = "DeleteTags";
        let tags = keys.map(|key| tag(group, key).build());
        let request = self.client.delete_tags().set_tags(Some(tags.collect()));
        let send = || self.session.send(OPERATION, request.clone().send());
        (self.session.calls.idempotent_write(OPERATION, send).await).map(drop)
    }

    pub(crate) async fn set_protection(
        &self,
        group: &str,
        instances: &[String],
        protected: bool,
    ) -> Result<()> {
        const OPERATION: &str = "SetInstanceProtection";
        let request = (self.client.set_instance_protection())
            .auto_scaling_group_name(group)
            .set_instance_ids(Some(instances.to_vec()))
            .protected_from_scale_in(protected);
        let send = || self.session.send(OPERATION, request.clone().send());
        self.session
            .calls
            .idempotent_write(OPERATION, send)
            .await
            .map(drop)
    }
}
