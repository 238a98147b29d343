//! The commands of the guide, on its sample cluster.

use std::path::Path;

use crate::common::{Folder, finish, isolated};

/// A copy of `docs/guide`, without the files that a reader who follows the guide there imports.
pub(crate) fn guide_folder() -> Folder {
    let folder = Folder::new();
    let guide = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/guide");
    for inner in ["", "cluster"] {
        for file in guide
            .join(inner)
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().path())
            .filter(|it| it.is_file())
            .filter(|it| !it.ends_with("world.yaml") && !it.ends_with("release.yaml"))
        {
            folder.write(
                file.strip_prefix(&guide).unwrap().to_str().unwrap(),
                std::fs::read(&file).unwrap(),
            );
        }
    }
    folder
}

/// Runs the guide's import and then its one command that has this word, after the `changes` to it.
fn answer(folder: &Folder, word: &str, changes: &[(&str, &str)]) -> String {
    let guide = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../docs/your-own-cluster.md"
    ))
    .unwrap();
    let blocks = guide
        .split("```sh\n")
        .skip(1)
        .filter_map(|block| block.split("```").next());
    let blocks: Vec<_> = blocks
        .filter(|block| block.contains("nodelab import cluster/") || block.contains(word))
        .collect();
    assert_eq!(blocks.len(), 2, "{blocks:?}");
    let script = changes.iter().fold(blocks.concat(), |script, (from, to)| {
        assert!(script.contains(from), "{script}");
        script.replace(from, to)
    });
    let mut shell = isolated("bash");
    shell.args([
        "-euc",
        &format!("nodelab() {{ \"$0\" \"$@\"; }}\n{script}"),
        env!("CARGO_BIN_EXE_nodelab"),
    ]);
    finish(shell.current_dir(folder.root())).exits(0).stdout
}

// A debug build is many times slower, so these take fewer seeds and a quicker day.

#[test]
fn the_timeouts_are_compared_over_seeds() {
    let folder = guide_folder();
    let said = answer(
        &folder,
        "--report timeout",
        &[("--seeds 20", "--seeds 2"), ("5m,10m,15m,20m", "5m,15m")],
    );
    assert_eq!(said.matches(" aws    pass ").count(), 2, "{said}");
    assert!(said.contains("TIME TO CAPACITY"), "{said}");
    assert!(folder.read("timeout/index.html").contains("2 seeds a row"));
}

#[test]
fn a_lost_zone_keeps_a_stateful_pod_waiting_for_the_whole_hour() {
    let said = answer(&guide_folder(), "--report zone", &[]);
    assert!(
        said.contains("longest wait: 1h")
            && said.contains("(in kafka;")
            && said.contains("load unserved: up to"),
        "{said}"
    );
}

#[test]
fn the_expanders_are_priced_over_a_day() {
    let folder = guide_folder();
    let day = folder
        .read("day.yaml")
        .replace("csv: day.csv", "csv: day.csv, over: 40m");
    folder.write("day.yaml", day.replace("wait: 24h", "wait: 40m"));
    let said = answer(&folder, "--report expander", &[]);
    assert!(
        said.contains("Cheapest: --expander=") && !said.contains("warning"),
        "{said}"
    );
}

#[test]
fn a_release_is_tried_on_the_groups_alone() {
    let folder = guide_folder();
    answer(&folder, "--report release", &[]);
    assert!(
        folder
            .read("release/index.html")
            .contains("never-registers")
    );
}
