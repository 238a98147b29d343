//! The crate's modules depend one way.

use std::{fs, path::Path};

/// A module may use only those before it.
const ORDER: [&str; 23] = [
    "settings",
    "flags",
    "error",
    "names",
    "health",
    "pacing",
    "leader",
    "observe::fingerprint",
    "observe::cluster",
    "observe::variety",
    "observe::template",
    "observe::cloud",
    "observe::memory",
    "observe::inventory",
    "observe::rival",
    "observe::census",
    "decide",
    "act",
    "report",
    "explain",
    "term",
    "replica",
    "lib",
];

fn rank(path: &str) -> Option<usize> {
    let path = format!("{path}::");
    ORDER
        .iter()
        .position(|module| path.starts_with(&format!("{module}::")))
}

/// The paths that follow `crate::` in some code, with their braces multiplied out.
fn crate_paths(code: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut prefixes = Vec::new();
        let mut path = String::new();
        for c in rest.chars() {
            match c {
                _ if c.is_alphanumeric() || c == '_' || c == ':' => path.push(c),
                '{' if path.is_empty() || path.ends_with(':') => {
                    prefixes.push(std::mem::take(&mut path))
                }
                _ => {
                    if !path.is_empty() {
                        paths.push(prefixes.concat() + &std::mem::take(&mut path));
                    }
                    if c == '}' {
                        prefixes.pop();
                    }
                    if prefixes.is_empty() {
                        break;
                    }
                }
            }
        }
    }
    paths
}

/// Adds what is out of order in the file or folder of `module`.
fn check(file: &Path, module: &str, faults: &mut Vec<String>) {
    if file.is_dir() {
        for entry in fs::read_dir(file).unwrap() {
            let inner = entry.unwrap().path();
            let name = inner.file_stem().unwrap().to_str().unwrap();
            let path = format!("{module}::{name}");
            check(
                &inner,
                path.trim_start_matches(':').trim_end_matches("::mod"),
                faults,
            );
        }
        return;
    }
    let text = fs::read_to_string(file).unwrap();
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    for path in crate_paths(&code) {
        if rank(&path).is_none() || rank(&path) > rank(module) {
            faults.push(format!("{module} uses crate::{path}"));
        }
    }
    if ORDER.contains(&module) && code.contains("\nuse super::") {
        faults.push(format!("{module} must name other modules from crate::"));
    }
}

#[test]
fn no_module_uses_a_later_one() {
    let mut faults = Vec::new();
    check(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        "",
        &mut faults,
    );
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn nested_imports_are_seen() {
    let paths =
        crate_paths("use crate::{\n    a::{self, b::C},\n    d,\n};\nlet x = crate::e::f(g);");
    assert_eq!(paths, ["a::self", "a::b::C", "d", "e::f"]);
}
