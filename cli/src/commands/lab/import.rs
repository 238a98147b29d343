//! `nodelab import`.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use nodelab_provider_api::driver::Tuning;

use super::{Exit, Output, inspected::cluster_of, maybe_cloud::MaybeCloud};
use crate::import::Findings;

#[derive(clap::Args)]
#[command(
    mut_arg("cloud", |cloud| cloud.required(false).required_unless_present_any(["files", "kubeconfig"])),
    after_help = "It reads the JSON or YAML output of these, the first of each cloud being required:
  aws autoscaling describe-auto-scaling-groups, describe-launch-configurations;
      aws ec2 describe-launch-template-versions; aws eks describe-nodegroup
  az vmss list; az aks nodepool list
  gcloud compute instance-groups managed list; instance-templates list; gcloud container node-pools list
  kubectl get machinedeployments, and their infrastructure and bootstrap templates
With them goes a dump of the cluster:
  kubectl get nodes,namespaces,all,pdb,pv,pvc,storageclasses,priorityclasses,configmaps -A -o yaml

Examples:
  nodelab import groups.json templates.json dump.yaml --output world.yaml
  nodelab import --cloud aws --node-group-auto-discovery asg:tag=k8s.io/cluster-autoscaler/prod --kubeconfig prod.yaml"
)]
pub(crate) struct Args {
    /// Saved output of the cloud's own tool and of kubectl. If it has no groups, --cloud is asked, read-only
    files: Vec<PathBuf>,
    /// Write the world here, if there is no such file yet. Default: standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Read this cluster, read-only, in place of a dump. Default: with --mock and no files, the mock's own
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    cloud: MaybeCloud,
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let mut findings = Findings::in_files(&args.files)?;
    let mock = (args.cloud.0.as_ref()).filter(|cloud| cloud.mock_url().is_some());
    match &args.cloud.0 {
        Some(_) if findings.has_groups() && mock.is_some() => {
            bail!("give either files of groups or --mock")
        }
        Some(cloud) if !findings.has_groups() => {
            let provider = cloud.connect(Tuning::default()).await?;
            findings
                .ask_provider(cloud.cloud().parse()?, &*provider)
                .await?;
        }
        _ => {}
    }
    let mock = if args.files.is_empty() { mock } else { None };
    if let Some(cluster) = cluster_of(args.kubeconfig.as_ref(), mock).await? {
        // A mock may have been started with no cluster.
        if args.kubeconfig.is_some() || cluster.apiserver_version().await.is_ok() {
            findings.ask_cluster(&cluster).await?;
        }
    }
    let world = findings.into_world()?;
    let yaml = serde_saphyr::to_string(&world)?;
    nodelab_conformance::Scenario::parse("the world", &yaml)
        .context("the cluster cannot be made into a world")?;
    for what in world.notes.iter() {
        output.note(format_args!("assumed: {what}"));
    }
    let Some(path) = &args.output else {
        output.result(&world, yaml.trim_end());
        return Ok(Exit::Success);
    };
    write_new(path, &yaml).with_context(|| format!("cannot write {}", path.display()))?;
    output.result(&world, format_args!("wrote {}", path.display()));
    Ok(Exit::Success)
}

/// Writes the file completely or not at all. It never overwrites, because the user may have added steps to an earlier
/// world.
fn write_new(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::Builder::new()
        .prefix(".nodelab-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new("")))?;
    draft.as_file_mut().write_all(text.as_bytes())?;
    draft.as_file().sync_data()?;
    match draft.persist_noclobber(path) {
        Ok(_) => Ok(()),
        Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => {
            Err(io::Error::other(
                "it exists, and import never overwrites; delete it, or choose another name",
            ))
        }
        Err(failed) => Err(failed.error),
    }
}
