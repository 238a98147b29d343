//! The AWS provider.

use std::sync::Arc;

use anyhow::Result;
use nodelab::{
    aws::{AwsProvider, Builder, Fleet},
    connect::aws as mock,
};
use nodelab_provider_api::{CloudProvider, driver::Tuning};

use super::CloudArgs;

#[derive(Clone, Debug, clap::Args)]
pub(super) struct AwsArgs {
    /// The region. Default: AWS_REGION, the profile's or the instance's; with --mock, us-east-1
    #[arg(long, value_name = "REGION", help_heading = "AWS")]
    aws_region: Option<String>,
    /// Send all AWS requests to this URL, with real credentials
    #[arg(
        long,
        value_name = "URL",
        conflicts_with = "mock",
        help_heading = "AWS"
    )]
    aws_endpoint: Option<String>,
    /// Launch instances without a group from this launch template. Repeatable, for other architectures. Default with --mock: the mock's
    #[arg(
        long,
        value_name = "NAME[:VERSION]",
        requires = "aws_cluster",
        help_heading = "AWS"
    )]
    aws_launch_template: Vec<String>,
    /// The cluster that such instances are tagged for
    #[arg(
        long,
        value_name = "NAME",
        requires = "aws_launch_template",
        help_heading = "AWS"
    )]
    aws_cluster: Option<String>,
    /// A subnet to launch them in. Repeatable. Default: those tagged karpenter.sh/discovery=CLUSTER
    #[arg(
        long,
        value_name = "ID",
        requires = "aws_launch_template",
        help_heading = "AWS"
    )]
    aws_subnet: Vec<String>,
    /// What an hour of a type costs on demand, in place of the whole Price List. Repeatable
    #[arg(long, value_name = "TYPE=PRICE", value_parser = price, requires = "aws_launch_template", help_heading = "AWS")]
    aws_price: Vec<(String, f64)>,
}

fn price(text: &str) -> Result<(String, f64), &'static str> {
    text.split_once('=')
        .and_then(|(name, price)| Some((name.to_owned(), price.parse().ok()?)))
        .ok_or("expected a type and a price, such as c5a.large=0.096")
}

impl AwsArgs {
    fn fleet(&self) -> Option<Fleet> {
        let cluster = self.aws_cluster.as_ref()?;
        let mut fleet = None::<Fleet>;
        for template in &self.aws_launch_template {
            let (name, version) = template.split_once(':').unwrap_or((template, "$Default"));
            let named =
                fleet.map_or_else(|| Fleet::new(cluster, name), |fleet| fleet.template(name));
            fleet = Some(named.template_version(version));
        }
        let fleet = fleet?;
        let fleet = self.aws_subnet.iter().fold(fleet, Fleet::subnet);
        let priced = |fleet: Fleet, (name, price): &(String, f64)| fleet.price(name, *price);
        Some(self.aws_price.iter().fold(fleet, priced))
    }
}

pub(super) async fn connect(args: &CloudArgs, tuning: Tuning) -> Result<Arc<dyn CloudProvider>> {
    let mut builder = match (&args.mock, &args.aws.aws_endpoint) {
        (Some(url), _) => mock::builder(args.mock_credential()).endpoint(url),
        (None, Some(url)) => AwsProvider::builder().endpoint(url),
        (None, None) => AwsProvider::builder(),
    };
    if let Some(region) = &args.aws.aws_region {
        builder = builder.region(region);
    }
    if let Some(fleet) = args.aws.fleet() {
        builder = builder.catalogue(fleet);
    }
    if args.mock.is_some() && args.discovery.is_empty() && args.nodes.is_empty() {
        builder = builder.discovery(mock::DISCOVERY);
    }
    builder = args.discovery.iter().fold(builder, Builder::discovery);
    builder = args.nodes.iter().cloned().fold(builder, Builder::group);
    Ok(Arc::new(builder.tuning(tuning).build().await?))
}
