//! Past a limit, a file is refused at once and under a memory cap.

use crate::common::{Folder, finish, isolated};

const WORLD: &str = "version: 1\ngroups: [{name: a, machine: {cpu: 2, memory: 8Gi}, max: 1}]\n";
/// For the heap, in KiB.
const CAP: &str = "ulimit -d 524288";

#[test]
fn a_file_past_a_limit_is_refused_within_half_a_gibibyte() {
    let folder = Folder::new();
    let huge = std::fs::File::create(folder.path("huge.yaml")).unwrap();
    huge.set_len(8 << 30).unwrap();
    let service = "{apiVersion: v1, kind: Service}";
    let doubling = (1..40).map(|level| format!(", &l{level} [*l{0}, *l{0}]", level - 1));
    folder.write("long.csv", "0,1\n".repeat(100_001));
    folder.write("wide.csv", ",".repeat(10_000_001));
    folder.write("padded.csv", format!("0,1\n#{}", "x".repeat(33 << 20)));
    let load = |table| format!("{{load: {{workload: w, csv: {table}}}}}, ");
    for (steps, limit) in [
        ("{apply: huge.yaml}".into(), "64 MiB"),
        (
            format!("{{apply: [&l0 [x]{}]}}", String::from_iter(doubling)),
            "1000000 values",
        ),
        (
            format!("{{apply: {}{}}}", "[".repeat(70), "]".repeat(70)),
            "64 levels",
        ),
        ("{wait: 1s}, ".repeat(5001), "5000 entries"),
        (
            format!("{{apply: [&s {service}{}]}}", ", *s".repeat(20_000)),
            "20000 objects",
        ),
        (
            "{deploy: {name: w, replicas: 2000000000}}".into(),
            "0 to 200000",
        ),
        (
            "{apply: {apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {parallelism: 2000000000}}}".into(),
            "parallelism must be 0 to 200000",
        ),
        (load("long.csv"), "100000 rows"),
        (load("wide.csv"), "10000000 cells"),
        (load("padded.csv").repeat(2), "64 MiB"),
        ("{wait: 400d}".into(), "up to a year"),
    ] {
        let file = folder.write("s.yaml", format!("{WORLD}steps: [{steps}]"));
        let script = format!("{CAP} && exec \"$0\" run \"$1\"");
        let args = ["-c", &script, env!("CARGO_BIN_EXE_nodelab"), &file];
        let said = finish(isolated("sh").args(args)).exits(2).stderr;
        assert!(said.contains(limit), "{limit}: {said}");
    }
}

#[test]
fn warm_pools_are_counted_together() {
    let group = |name| format!("{{name: {name}, machine: m5.large, max: 1, warmPool: 150000}}");
    let world = format!("version: 1\ngroups: [{}, {}]", group("a"), group("b"));
    let refusal = nodelab_conformance::Scenario::parse("world.yaml", &world).unwrap_err();
    assert!(refusal.cause().contains("200000 instances"), "{refusal}");
}
