//! The reference core, plugged in through the public `Core` trait.

use std::{sync::LazyLock, time::Duration};

use async_trait::async_trait;
use nodelab_autoscaler::{Autoscaler, Settings};
use nodelab_conformance::{
    Clock, Cloud, Core, CoreContext, CoreError, CoreSettings, Feature, Scenario, Timers,
};
use nodelab_input::Problem;

use super::{
    flags::UserFlags,
    profile::{Profile, SHARED_FLAGS, Values, Via},
    recipe::Recipe,
};
use crate::connect;

static PROFILE: LazyLock<Profile> =
    LazyLock::new(|| Profile::find(SHARED_FLAGS).expect("a test reads every built-in profile"));

/// The reference autoscaler in this process, over the real provider of the mock's cloud.
#[derive(Clone, Debug, Default)]
pub struct Reference {
    flags: UserFlags,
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

    /// Finds what is wrong with the flags before any run does.
    pub fn check(&self) -> Result<(), Problem> {
        Settings::from_flags(self.flags.words()).map_err(Problem::new)?;
        self.recipe(Cloud::Aws).check()
    }

    /// The settings for a run: its timers and the scenario's `core` section. It also writes the
    /// priority ConfigMap, if the scenario has priorities.
    pub async fn prepare(&self, context: &CoreContext) -> Result<Settings, CoreError> {
        let recipe = self.recipe(context.mock().cloud());
        recipe.furnish(context).await?;
        Settings::from_flags(recipe.args(context.clock(), &Values::of(context)))
            .map_err(CoreError::cannot_start)
    }

    fn recipe(&self, cloud: Cloud) -> Recipe<'_> {
        Recipe::new(&PROFILE, &self.flags, Via::Native, cloud)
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

    fn swap_surge(&self) -> u32 {
        1
    }

    fn timers(&self, clock: Clock, cloud: Cloud) -> Timers {
        self.recipe(cloud).timers(clock)
    }

    fn settings_for(&self, scenario: &Scenario, cloud: Cloud) -> CoreSettings {
        self.recipe(cloud).settings(scenario.settings())
    }

    fn longest_wait(&self, clock: Clock, cloud: Cloud) -> Duration {
        self.recipe(cloud).longest_wait(clock)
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
