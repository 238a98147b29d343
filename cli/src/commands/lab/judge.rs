//! `nodelab judge`: judges the saved observations of runs again.

use std::{fs::File, io::BufReader, path::PathBuf};

use anyhow::Result;
use nodelab_conformance::{Report, judge_stream};
use nodelab_input::Error;

use super::{Exit, Output, reporting};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nodelab judge out/aws/grow-and-shrink.observations.jsonl")]
pub(crate) struct Args {
    /// The observations of a run, which --report keeps as CLOUD/SCENARIO.observations.jsonl
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(super) fn run(args: &Args, output: &Output) -> Result<Exit> {
    let mut results = Vec::new();
    for path in &args.files {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| Error::in_file(&name, error))?;
        results.push(judge_stream(&name, BufReader::new(file))?);
    }
    if !output.is_json() {
        for outcome in results.iter() {
            output.line(outcome);
        }
    }
    reporting::conclude(&Report::new("kept runs", results), None, false, output)
}
