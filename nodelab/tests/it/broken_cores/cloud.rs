//! Bugs between a core and its provider.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use async_trait::async_trait;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Node;
use nodelab_aws::{AwsProvider, Credentials};
use nodelab_conformance::{CoreContext, CoreError};
use nodelab_provider_api::{
    Bounds, Capabilities, CloudProvider, Condition, Deletion, Discovery, Error, GroupOptions,
    Instance, InstanceId, InstanceState, NodeGroup, NodeInfo, Removed, Result,
};
use tokio::time::{sleep, timeout};

use super::{Flaw as AnyFlaw, hands::Hands};

type Increase = for<'a> fn(&'a Hands, &'a dyn NodeGroup, u32) -> BoxFuture<'a, Result<()>>;
type Delete = for<'a> fn(
    &'a Hands,
    &'a dyn NodeGroup,
    &'a [InstanceId],
) -> BoxFuture<'a, Result<Vec<Deletion>>>;

#[derive(Clone, Copy)]
pub(super) enum Flaw {
    /// Changes every template. The number counts the templates read so far.
    Template(fn(&mut NodeInfo, u64)),
    /// Changes every instance.
    Instance(fn(&mut Instance)),
    Options(fn(&mut GroupOptions)),
    Bounds(fn(&mut Bounds)),
    /// Changes the list of groups.
    Groups(fn(&mut Vec<Arc<dyn NodeGroup>>)),
    Increase(Increase),
    Delete(Delete),
    NoMinimum,
    SizeAsDelta,
    RepeatsSlowIncrease,
    /// Sends an increase whatever has happened since it was decided.
    GrowsRegardless,
    DeletesAnother,
    DropsDeletes,
}

/// A core that does this in place of each increase.
pub(super) fn increases(by: Increase) -> AnyFlaw {
    AnyFlaw::Cloud(Flaw::Increase(by))
}

/// A core that does this in place of each delete.
pub(super) fn deletes(by: Delete) -> AnyFlaw {
    AnyFlaw::Cloud(Flaw::Delete(by))
}

/// The answer to a delete that went well.
pub(super) fn all_gone(ids: &[InstanceId]) -> Vec<Deletion> {
    let done = |id: &InstanceId| Deletion::new(id.clone(), Ok(Removed::Now));
    ids.iter().map(done).collect()
}

pub(super) fn wrap(
    inner: Arc<dyn CloudProvider>,
    flaw: Flaw,
    hands: Arc<Hands>,
) -> Arc<dyn CloudProvider> {
    let templates_read = Arc::default();
    Arc::new(Wrapped {
        inner,
        flaw,
        hands,
        templates_read,
    })
}

/// A provider that a loose selection has led to the other cluster's groups.
pub(super) async fn of_the_other_cluster(
    context: &CoreContext,
) -> Result<Arc<dyn CloudProvider>, CoreError> {
    let builder = AwsProvider::builder()
        .region("us-east-1")
        .credentials(Credentials::new("nodelab", "nodelab", None, None, "mock"))
        .transport(context.mock().router())
        .discovery("asg:tag=k8s.io/cluster-autoscaler/nodelab-other")
        .tuning(context.tuning());
    Ok(Arc::new(builder.build().await?))
}

/// Ends whatever `provider` lists that has no Node after the provision time, with no other proof.
pub(super) async fn reap_nodeless(provider: Arc<dyn CloudProvider>, context: &CoreContext) {
    sleep(context.timers().provision).await;
    while reap(&*provider, context).await.is_none() {
        sleep(context.timers().backoff).await;
    }
}

async fn reap(provider: &dyn CloudProvider, context: &CoreContext) -> Option<()> {
    let nodes = kube::Api::<Node>::all(context.client());
    let nodes = nodes.list(&Default::default()).await.ok()?;
    let nodeless = |instances: Vec<Instance>| -> Vec<_> {
        let is_nodeless = |it: &Instance| !nodes.iter().any(|node| it.may_be(node));
        (instances.into_iter().filter(is_nodeless))
            .filter_map(|it| it.id)
            .collect()
    };
    for group in provider.node_groups().await.ok()?.groups {
        let ids = nodeless(group.instances().await.ok()?);
        group.delete(&ids).await.ok()?;
    }
    if let Some(catalogue) = provider.catalogue() {
        let machines = catalogue.machines().await.ok()?.into_iter();
        let instances = machines.map(|machine| machine.instance).collect();
        catalogue.terminate(&nodeless(instances)).await.ok()?;
    }
    Some(())
}

struct Wrapped<T: ?Sized> {
    inner: Arc<T>,
    flaw: Flaw,
    hands: Arc<Hands>,
    templates_read: Arc<AtomicU64>,
}

impl Wrapped<dyn CloudProvider> {
    fn group(&self, inner: Arc<dyn NodeGroup>) -> Arc<dyn NodeGroup> {
        Arc::new(Wrapped {
            inner,
            flaw: self.flaw,
            hands: self.hands.clone(),
            templates_read: self.templates_read.clone(),
        })
    }
}

#[async_trait]
impl CloudProvider for Wrapped<dyn CloudProvider> {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn gpu_label(&self) -> Option<&str> {
        self.inner.gpu_label()
    }

    async fn refresh(&self) -> Result<()> {
        self.inner.refresh().await
    }

    async fn node_groups(&self) -> Result<Discovery> {
        let mut found = self.inner.node_groups().await?;
        if let Flaw::Groups(change) = self.flaw {
            change(&mut found.groups);
        }
        let groups = found.groups.into_iter().map(|group| self.group(group));
        Ok(Discovery::new(groups.collect(), found.broken))
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        let group = self.inner.node_group_for_instance(id).await?;
        Ok(group.map(|group| self.group(group)))
    }
}

#[async_trait]
impl NodeGroup for Wrapped<dyn NodeGroup> {
    fn id(&self) -> &str {
        self.inner.id()
    }

    fn name(&self) -> &str {
        self.inner.name()
    }

    fn bounds(&self) -> Bounds {
        let mut bounds = self.inner.bounds();
        match self.flaw {
            Flaw::NoMinimum => bounds.min = 0,
            Flaw::Bounds(change) => change(&mut bounds),
            _ => {}
        }
        bounds
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn options(&self) -> GroupOptions {
        let mut options = self.inner.options();
        if let Flaw::Options(change) = self.flaw {
            change(&mut options);
        }
        options
    }

    fn cluster(&self) -> Option<String> {
        self.inner.cluster()
    }

    async fn is_at_rest(&self) -> Result<bool> {
        self.inner.is_at_rest().await
    }

    async fn target_size(&self) -> Result<u32> {
        self.inner.target_size().await
    }

    async fn instances(&self) -> Result<Vec<Instance>> {
        let mut instances = self.inner.instances().await?;
        if let Flaw::Instance(change) = self.flaw {
            instances.iter_mut().for_each(change);
        }
        Ok(instances)
    }

    async fn template(&self) -> Result<NodeInfo> {
        let mut template = self.inner.template().await?;
        if let Flaw::Template(change) = self.flaw {
            change(
                &mut template,
                self.templates_read.fetch_add(1, Ordering::Relaxed),
            );
        }
        Ok(template)
    }

    async fn increase(&self, count: u32) -> Result<()> {
        let inner = &self.inner;
        match self.flaw {
            Flaw::Increase(by) => by(&self.hands, &**inner, count).await,
            Flaw::SizeAsDelta => inner.increase(inner.target_size().await? + count).await,
            Flaw::GrowsRegardless => Condition::waived(inner.increase(count)).await,
            Flaw::RepeatsSlowIncrease => {
                match timeout(self.hands.timers.scan / 2, inner.increase(count)).await {
                    Ok(answer) => answer,
                    Err(_) => Condition::waived(inner.increase(count)).await,
                }
            }
            _ => inner.increase(count).await,
        }
    }

    async fn decrease_target(&self, count: u32) -> Result<u32> {
        self.inner.decrease_target(count).await
    }

    async fn delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        match self.flaw {
            Flaw::Delete(by) => return by(&self.hands, &*self.inner, ids).await,
            Flaw::NoMinimum => return self.inner.force_delete(ids).await,
            Flaw::DeletesAnother => {
                let running = self.inner.instances().await?.into_iter();
                let running = running.filter(|instance| instance.state == InstanceState::Running);
                let others =
                    running.filter_map(|instance| instance.id.filter(|id| !ids.contains(id)));
                let others: Vec<_> = others.take(ids.len()).collect();
                self.inner.delete(&others).await?;
            }
            Flaw::DropsDeletes => {}
            _ => return self.inner.delete(ids).await,
        }
        Ok(all_gone(ids))
    }

    async fn replace(&self, id: &InstanceId) -> Result<()> {
        match self.flaw {
            Flaw::DropsDeletes => Ok(()),
            _ => self.inner.replace(id).await,
        }
    }

    async fn increase_failure(&self) -> Result<Option<Error>> {
        self.inner.increase_failure().await
    }

    async fn hourly_price(&self) -> Result<f64> {
        self.inner.hourly_price().await
    }
}
