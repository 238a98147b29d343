//! The benchmarks of docs/speed.md, each beside its peer. They drive the `nodelab` binary from
//! outside and read what it costs from /proc.
//!
//! `cargo bench` runs all but the soak, and `cargo bench -- NAME...` runs those named.

mod agent;
mod cores;
mod files;
mod lab;
mod moto;
mod objects;
mod planning;
mod process;
mod shapes;
mod soak;
mod virtual_time;

use anyhow::{Result, bail};

const USUAL: [&str; 10] = [
    "mock", "suite", "shapes", "day", "files", "stepped", "cores", "planning", "scale-up", "agent",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let mut names: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    if names.is_empty() {
        names = USUAL.map(String::from).into();
    }
    for name in names {
        println!("\n{name}");
        match name.as_str() {
            "mock" => moto::compare().await?,
            "suite" => virtual_time::suite()?,
            "stepped" => virtual_time::stepped()?,
            "cores" => cores::compare().await?,
            "shapes" => shapes::compare()?,
            "day" => virtual_time::day()?,
            "files" => files::read()?,
            "planning" => planning::compare().await?,
            "scale-up" => virtual_time::scale_up()?,
            "agent" => agent::hold_nodes().await?,
            "soak" => soak::run().await?,
            _ => bail!("the benchmarks are {} and soak", USUAL.join(", ")),
        }
    }
    Ok(())
}

/// The program that a variable names. Without it, says that `what` is left out.
fn peer(variable: &str, what: &str) -> Option<std::ffi::OsString> {
    let program = std::env::var_os(variable);
    if program.is_none() {
        println!("  skipped {what}: {variable} is not set");
    }
    program
}
