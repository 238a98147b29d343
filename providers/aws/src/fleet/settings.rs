//! The settings of the catalogue.

use std::collections::BTreeMap;

use nodelab_provider_api::{Error, ErrorKind, Result};

/// How to launch instances without a group, through `CreateFleet`.
///
/// ```
/// let fleet = nodelab_aws::Fleet::new("prod", "prod-nodes").template_version("7");
/// let provider = nodelab_aws::AwsProvider::builder().catalogue(fleet);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Fleet {
    pub(super) cluster: String,
    /// The name and version of each launch template.
    pub(super) templates: Vec<(String, String)>,
    pub(super) subnets: Vec<String>,
    pub(super) prices: BTreeMap<String, f64>,
}

impl Fleet {
    /// Creates the settings for a cluster. Instances are tagged as this cluster's, and launched from
    /// the launch template of this name, which must give an image id and all that a node needs to join.
    pub fn new(cluster: impl Into<String>, launch_template: impl Into<String>) -> Self {
        Self {
            cluster: cluster.into(),
            templates: vec![(launch_template.into(), "$Default".into())],
            subnets: Vec::new(),
            prices: BTreeMap::new(),
        }
    }

    /// Adds a launch template whose image is for another architecture.
    pub fn template(mut self, launch_template: impl Into<String>) -> Self {
        self.templates
            .push((launch_template.into(), "$Default".into()));
        self
    }

    /// Sets the version of the template named last: a number, `$Latest` or `$Default`. Default: `$Default`.
    pub fn template_version(mut self, version: impl Into<String>) -> Self {
        if let Some((_, own)) = self.templates.last_mut() {
            *own = version.into();
        }
        self
    }

    /// Adds a subnet to launch in. Default: those tagged `karpenter.sh/discovery` with the
    /// cluster's name.
    pub fn subnet(mut self, id: impl Into<String>) -> Self {
        self.subnets.push(id.into());
        self
    }

    /// Sets the hourly on-demand price of an instance type. If any price is set, the Price List API is
    /// not called, and only the types with a price are offered on demand.
    pub fn price(mut self, instance_type: impl Into<String>, hourly: f64) -> Self {
        self.prices.insert(instance_type.into(), hourly);
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |why: String| Err(Error::new(ErrorKind::Configuration, why));
        // The name goes into filters, where * and ? would match other clusters.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if self.cluster.is_empty() || !self.cluster.chars().all(is_plain) {
            return refuse(format!("{:?} is not a cluster's name", self.cluster));
        }
        if self.templates.iter().any(|(name, _)| name.is_empty()) {
            return refuse("the launch template's name is empty".into());
        }
        let is_price = |price: f64| price > 0.0 && price.is_finite();
        match self.prices.iter().find(|(_, price)| !is_price(**price)) {
            Some((name, price)) => refuse(format!("{price} is not a price for {name}")),
            None => Ok(()),
        }
    }
}
