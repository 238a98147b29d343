//! `nodelab schema`: prints the JSON Schema of a file format, for editors.

use nodelab::cores::Profile;
use nodelab_conformance::Scenario;

use super::{Exit, Output};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Scenario,
    Profile,
}

pub(super) fn run(format: Format, output: &Output) -> Exit {
    let schema = match format {
        Format::Scenario => Scenario::schema(),
        Format::Profile => Profile::schema(),
    };
    output.result(&schema, format_args!("{schema:#}"));
    Exit::Success
}
