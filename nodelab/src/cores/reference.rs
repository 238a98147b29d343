//! The reference core, plugged in through the public `Core` trait.

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use nodelab_autoscaler::{Autoscaler, Settings, unheeded_pool_fields};
use nodelab_conformance::{
    Clock, Cloud, Core, CoreContext, CoreError, Feature, Plan, PlanRequest, Skip,
};
use nodelab_input::Problem;
use nodelab_mock_cloud::MockCloud;
use nodelab_provider_api::{CloudProvider, driver::Tuning};

use serde_json::Value;

use super::{
    flags::UserFlags,
    profile::{Profile, SHARED_FLAGS, Values, Via},
    recipe::Recipe,
};
use crate::connect;

static PROFILE: LazyLock<Profile> =
    LazyLock::new(|| Profile::find(SHARED_FLAGS).expect("a test reads every built-in profile"));

type Connected = nodelab_provider_api::Result<Arc<dyn CloudProvider>>;
type Connect = dyn Fn(MockCloud, Tuning) -> BoxFuture<'static, Connected> + Send + Sync;

/// The reference autoscaler in this process, over the real provider of the mock's cloud.
#[derive(Clone, Default)]
pub struct Reference {
    flags: UserFlags,
    connect: Option<Arc<Connect>>,
}

impl Reference {
    /// Adds a flag of `nodelab autoscale`, which wins over what the suite would set. One that
    /// sets a timer sets it for the scenarios too.
    #[must_use]
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// On the wall clock, runs with the production timers and the times in flags, all divided
    /// by `scale`.
    #[must_use]
    pub fn time_scale(mut self, scale: f64) -> Self {
        self.flags.time_scale = Some(scale);
        self
    }

    /// Runs over the provider that `connect` makes for each replica, such as your own for a
    /// [plug-in cloud](nodelab_mock_cloud::plugin). It must call the mock through the given handle,
    /// and find the groups of [`MockCloud::CLUSTER`].
    #[must_use]
    pub fn provider<F>(
        mut self,
        connect: impl Fn(MockCloud, Tuning) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Connected> + Send + 'static,
    {
        self.connect = Some(Arc::new(move |mock, tuning| connect(mock, tuning).boxed()));
        self
    }

    /// Checks the flags, so that a bad one is reported before any run starts.
    pub fn check(&self) -> Result<(), Problem> {
        let recipe = self.recipe(Cloud::Aws, Clock::Virtual);
        Settings::from_flags(recipe.meaning().words()).map_err(Problem::new)?;
        recipe.check()
    }

    /// Returns the autoscaler's settings for a run, from the run's timers and the scenario's `core` section. It also
    /// writes the priority ConfigMap, if the scenario has priorities.
    pub fn prepare<'a>(
        &'a self,
        context: &'a CoreContext,
    ) -> BoxFuture<'a, Result<Settings, CoreError>> {
        Box::pin(async move {
            let recipe = self
                .recipe(context.mock().cloud(), context.clock())
                .with_flags_of(context.settings());
            recipe.check().map_err(CoreError::cannot_start)?;
            recipe.apply_priorities(context).await?;
            let mut settings = Settings::from_flags(recipe.args(&Values::of(context)))
                .map_err(CoreError::cannot_start)?;
            let mock = context.mock();
            settings.simulate_date(mock.timestamp(mock.elapsed()));
            Ok(settings)
        })
    }

    fn recipe(&self, cloud: Cloud, clock: Clock) -> Recipe<'_> {
        Recipe::new(&PROFILE, &self.flags, Via::Native, cloud, clock)
    }
}

/// Describes what an object asks for that the reference core would ignore. A verdict on such a scenario would mislead.
fn unheeded(object: &Value) -> Option<String> {
    let kind = object["kind"].as_str()?;
    let name = object["metadata"]["name"].as_str()?;
    let what = match kind {
        "NodePool" => {
            let mut fields = unheeded_pool_fields(&object["spec"]);
            // Every NodePool names a class. Only a class that is applied says anything.
            fields.retain(|field| !field.ends_with(".nodeClassRef"));
            fields.join(", ")
        }
        "EC2NodeClass" => "spec".into(),
        _ => return None,
    };
    (!what.is_empty()).then(|| format!("the reference core cannot honour {what} of {kind} {name}"))
}

impl fmt::Debug for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reference")
            .field("flags", &self.flags)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Core for Reference {
    fn name(&self) -> &str {
        "reference"
    }

    fn supports(&self, feature: Feature) -> bool {
        use Feature::{Drift, Interruptions, NodeClasses};
        !matches!(feature, Interruptions | Drift | NodeClasses)
    }

    fn has_groups(&self) -> bool {
        self.flags.values("--strategy").last() != Some(Some("node-pools"))
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        if let Some(why) = request
            .scenario
            .iter()
            .flat_map(|it| it.objects())
            .find_map(unheeded)
        {
            return Err(Skip::new(why));
        }
        // `prepare` refuses a flag that cannot be read, which makes the run an error and not a skip.
        let plan = self
            .recipe(request.cloud, request.clock)
            .for_request(request)
            .plan(request);
        let mut plan = plan.unwrap_or_else(|_| Plan::new(request));
        (plan.features).extend(Feature::ALL.iter().filter(|it| self.supports(**it)));
        plan.has_groups = self.has_groups();
        // The profile's objects are listed only so that they are cleaned up. A run on virtual time has a cluster to
        // itself.
        if request.clock == Clock::Wall {
            plan.objects = PROFILE.objects();
        }
        plan.swap_surge = 1;
        Ok(plan)
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        let settings = self.prepare(&context).await?;
        let provider = match &self.connect {
            Some(connect) => connect(context.mock().clone(), context.tuning()).await,
            None => connect::to_mock(context.mock(), context.tuning()).await,
        };
        let provider = provider.map_err(CoreError::cannot_start)?;
        let autoscaler = Autoscaler::new(context.client(), provider, settings);
        Ok(autoscaler
            .with_identity(context.identity())
            .with_seed(context.seed())
            .run()
            .await?)
    }
}
