//! Keeps the tables of docs/core-suite.md in step with the excuses, the scenarios and the broken cores.

use std::{fs, path::Path};

use nodelab_conformance::{Cloud, Excuse, Feature, Invariant, Scenario};

use crate::broken_cores;

const UPDATE: &str = "NODELAB_UPDATE_DOCS";

fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        let cells = cells.map(|cell| cell.replace('|', "\\|"));
        format!("| {} |\n", cells.join(" | "))
    };
    let head = line(titles.map(str::to_owned)) + &"|---".repeat(N) + "|\n";
    head + &rows.map(line).collect::<String>()
}

fn link(scenario: &str) -> String {
    format!("[{scenario}](../conformance/scenarios/{scenario}.yaml)")
}

fn checks(scenario: &Scenario) -> String {
    let mut text = scenario.description().trim().replace('\n', " ");
    let clouds: Vec<_> = (Cloud::ALL.iter())
        .filter(|cloud| scenario.runs_on(**cloud))
        .map(|cloud| cloud.as_str())
        .collect();
    if clouds.len() < Cloud::ALL.len() {
        text += &format!(" Only on {}.", clouds.join(", "));
    }
    text.extend(scenario.source().map(|url| format!(" ([report]({url}))")));
    text
}

fn tables() -> [(&'static str, String); 5] {
    let (base, others): (Vec<_>, Vec<_>) = Scenario::built_in()
        .into_iter()
        .partition(|scenario| scenario.features().is_empty());
    let features = Feature::ALL
        .iter()
        .map(|feature| [format!("`{feature}`"), feature.description().to_owned()]);
    let excuses = (Excuse::ALL.iter()).map(|it| [format!("`{it}`"), it.description().to_owned()]);
    let base = base
        .iter()
        .map(|scenario| [link(scenario.name()), checks(scenario)]);
    let others = others.iter().map(|scenario| {
        let needs: Vec<_> = scenario
            .features()
            .iter()
            .map(|feature| format!("`{feature}`"))
            .collect();
        [link(scenario.name()), needs.join(", "), checks(scenario)]
    });
    let broken = broken_cores::all().into_iter().map(|broken| {
        [
            broken.name.to_owned(),
            broken.bug.to_owned(),
            broken.origin.as_str().to_owned(),
            (broken.built_in_scenario()).map_or_else(|| "A scenario of its own".to_owned(), link),
            format!("`{}`", broken.rule),
        ]
    });
    [
        (
            "features",
            table(["Feature", "A core that declares it"], features),
        ),
        ("excuses", table(["Excuse", "Covers"], excuses)),
        ("base scenarios", table(["Scenario", "Checks"], base)),
        (
            "feature scenarios",
            table(["Scenario", "Needs", "Checks"], others),
        ),
        (
            "broken cores",
            table(["Core", "Bug", "Origin", "Caught by", "Rule"], broken),
        ),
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
