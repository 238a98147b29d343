//! The built-in scenarios are compiled in, so a new one must rebuild the crate.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
