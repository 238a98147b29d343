//! Keeps the tables of docs/core-suite.md in step with the features and the excuses.

use std::{fs, path::Path};

use nodelab_conformance::{Excuse, Feature, Invariant};

const UPDATE: &str = "NODELAB_UPDATE_DOCS";

fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        let cells = cells.map(|cell| cell.replace('|', "\\|"));
        format!("| {} |\n", cells.join(" | "))
    };
    let head = line(titles.map(str::to_owned)) + &"|---".repeat(N) + "|\n";
    head + &rows.map(line).collect::<String>()
}

fn tables() -> [(&'static str, String); 2] {
    let features = Feature::ALL
        .iter()
        .map(|feature| [format!("`{feature}`"), feature.description().to_owned()]);
    let excuses = Excuse::ALL
        .iter()
        .map(|excuse| [format!("`{excuse}`"), excuse.description().to_owned()]);
    [
        (
            "features",
            table(["Feature", "A core that declares it"], features),
        ),
        ("excuses", table(["Excuse", "Covers"], excuses)),
    ]
}

#[test]
fn the_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/core-suite.md");
    let written = fs::read_to_string(&path).unwrap();
    let mut page = written.clone();
    for (name, table) in tables() {
        let opening = format!("<!-- generated: {name} -->\n");
        let from = page.find(&opening).expect(name) + opening.len();
        let to = from + page[from..].find("<!-- end -->").expect(name);
        page.replace_range(from..to, &format!("\n{table}\n"));
    }
    for invariant in Invariant::ALL {
        assert!(
            page.contains(&format!("\n| `{invariant}` |")),
            "{invariant}"
        );
    }
    if std::env::var_os(UPDATE).is_some() {
        return fs::write(path, page).unwrap();
    }
    assert!(
        page == written,
        "docs/core-suite.md is stale. Run: {UPDATE}=1 cargo test -p nodelab --test it core_suite_page"
    );
}
