//! `nodelab schema` and `nodelab completions`: what editors and shells want to know.

use clap::CommandFactory;
use nodelab::cores::Profile;
use nodelab_conformance::Scenario;

use super::{Cli, Exit, Output};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Scenario,
    Profile,
}

pub(super) fn schema(format: Format, output: &Output) -> Exit {
    let schema = match format {
        Format::Scenario => Scenario::schema(),
        Format::Profile => Profile::schema(),
    };
    output.result(&schema, format_args!("{schema:#}"));
    Exit::Success
}

pub(super) fn completions(shell: clap_complete::Shell, output: &Output) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "nodelab", &mut script);
    let script = String::from_utf8_lossy(&script);
    output.result(&serde_json::json!({ "script": script }), script.trim_end());
    Exit::Success
}
