//! The nodelab command.

fn main() {}
