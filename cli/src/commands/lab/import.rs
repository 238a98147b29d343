//! `nodelab import`.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use nodelab_provider_api::driver::Tuning;

use super::{Exit, Output, maybe_cloud::MaybeCloud};
use crate::import;

#[derive(clap::Args)]
#[command(
    mut_arg("cloud", |cloud| cloud.required(false).required_unless_present("files")),
    after_help = "It reads the JSON or YAML output of these, the first of each cloud being required:
  aws autoscaling describe-auto-scaling-groups, describe-launch-configurations;
      aws ec2 describe-launch-template-versions; aws eks describe-nodegroup
  az vmss list
  gcloud compute instance-groups managed list; gcloud compute instance-templates list
  kubectl get machinedeployments, and their infrastructure templates

Examples:
  nodelab import groups.json templates.json --output world.yaml
  nodelab import --cloud aws --node-group-auto-discovery asg:tag=k8s.io/cluster-autoscaler/prod"
)]
pub(crate) struct Args {
    /// Saved output of the cloud's own tool. Without any, the provider is asked, read-only
    files: Vec<PathBuf>,
    /// Write the world here, if there is no such file yet. Default: standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    cloud: MaybeCloud,
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let world = match (&args.files[..], &args.cloud.0) {
        ([], Some(cloud)) => {
            import::from_provider(
                cloud.cloud().parse()?,
                &*cloud.connect(Tuning::default()).await?,
            )
            .await?
        }
        (_, Some(cloud)) if cloud.mock_url().is_some() => bail!("give either files or --mock"),
        (files, _) => import::from_files(files)?,
    };
    let yaml = world.to_yaml()?;
    world
        .assumptions
        .iter()
        .for_each(|what| output.note(format_args!("assumed: {what}")));
    let Some(path) = &args.output else {
        output.result(&world.to_json(), yaml.trim_end());
        return Ok(Exit::Success);
    };
    write_new(path, &yaml).with_context(|| format!("cannot write {}", path.display()))?;
    output.result(&world.to_json(), format_args!("wrote {}", path.display()));
    Ok(Exit::Success)
}

/// Writes it whole or not at all, and over no file: an earlier world may have steps in it by now.
fn write_new(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::Builder::new()
        .prefix(".nodelab-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new("")))?;
    draft.as_file_mut().write_all(text.as_bytes())?;
    draft.as_file().sync_data()?;
    draft
        .persist_noclobber(path)
        .map_err(|failed| failed.error)?;
    Ok(())
}
