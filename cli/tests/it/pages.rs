//! `index.html`, in a real browser.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::{Folder, finish, isolated, nodelab, outside_program};

pub(crate) const MARKUP: &str = "<img src=x onerror=alert(1)>&amp;\"</svg></script><script>";

/// The DOM of the page at a URL, once it has loaded and five seconds of its own have passed.
pub(crate) fn dom_of(browser: &Path, url: &str) -> String {
    let mut chromium = isolated(browser);
    let home = Folder::new();
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--virtual-time-budget=5000",
        "--dump-dom",
    ]);
    chromium.args([
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        &format!("--user-data-dir={}", home.path("")),
    ]);
    chromium.args(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    finish(chromium.arg(url)).exits(0).stdout
}

/// What the body of a function returns in the report's page. `None` without a browser.
fn in_the_page(folder: &Folder, body: &str) -> Option<Value> {
    let browser = outside_program("NODELAB_CHROMIUM")?;
    let helpers = "const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((it) => it.textContent);
        const press = (label) => all('button').find((it) => it.textContent.startsWith(label)).click();";
    let probe = format!(
        "<script>{helpers} document.body.textContent = encodeURIComponent(JSON.stringify((() => {{ {body} }})()));</script>"
    );
    let page = folder.write("probe.html", folder.read("out/index.html") + &probe);
    let dom = dom_of(&browser, &format!("file://{page}"));
    let encoded = dom
        .split(['<', '>'])
        .skip_while(|part| *part != "body")
        .nth(1)
        .unwrap_or_default();
    let (answer, _) = form_urlencoded::parse(encoded.trim().as_bytes())
        .next()
        .unwrap_or_default();
    Some(serde_json::from_str(&answer).unwrap_or_else(|_| panic!("the probe threw: {dom}")))
}

fn report(command: &str, scenario: &str, args: &[&str], code: i32) -> Folder {
    let folder = Folder::new();
    nodelab(
        &[
            &[
                command,
                &folder.write("s.yaml", scenario),
                "--report",
                &folder.path("out"),
            ],
            args,
        ]
        .concat(),
    )
    .exits(code);
    folder
}

fn failure(name: &str) -> String {
    format!("version: 1
name: {name:?}
description: {name:?}
notes: [{name:?}]
groups:
  - {{name: {name:?}, machine: m5.large, min: 1, max: 3, labels: {{for: web}}}}
  - {{name: quiet, machine: m5.large, min: 1, max: 3, labels: {{for: jobs}}}}
steps:
  - deploy: {{name: jobs, spec: {{nodeSelector: {{for: jobs}}}}}}
  - wait: 10m
  - fault: {{kind: slow-boot, delay: 2 boot, id: {name:?}}}
  - deploy: {{name: web, replicas: 5, requests: {{cpu: 1500m}}, spec: {{nodeSelector: {{for: web}}}}}}
  - expect: {{pods: {{running: 6}}, within: 5m}}")
}

const IS_INERT: &str = "{made: all('img, main script:not([type])').length, fetched: performance.getEntriesByType('resource').length}";

#[test]
fn markup_in_names_stays_text() {
    let run = report("run", &failure(MARKUP), &[], 1);
    let sweep = report(
        "sweep",
        &failure(MARKUP),
        &[&format!("--vary=description={}", json!(MARKUP))],
        0,
    );
    let probe = format!(
        "all('.run').forEach((it) => {{ it.open = true; it.dispatchEvent(new Event('toggle')); }});
        return [{IS_INERT}, ['h1, .label', 'option', 'svg text', 'svg title', 'li'].map((it) => texts(it).join().includes('<img src=x'))];"
    );
    for folder in [run, sweep] {
        let expected = json!([{"made": 0, "fetched": 0}, [true, true, true, true, true]]);
        assert!(!folder.read("out/index.html").contains("<img"));
        if let Some(found) = in_the_page(&folder, &probe) {
            assert_eq!(found, expected);
        }
    }
}

#[test]
fn a_failure_leads_to_its_pods_requests_and_faults() {
    let probe = "const found = [texts('h1')[0], texts('.finding')[0], texts('figcaption'), texts('[data-fold] summary')];
        press('Show this');
        return [...found, all('[data-fold=events][open] tr').length > 0];";
    let Some(found) = in_the_page(&report("run", &failure("main"), &[], 1), probe) else {
        return;
    };
    assert_eq!((&found[0], &found[4]), (&json!("fail main"), &json!(true)));
    for part in [
        "default/web has 2 pending",
        "Insufficient cpu",
        "main: it is at its maximum of 3",
        "slow-boot (main), still in force",
        "SetDesiredCapacity main",
        "cannot be scheduled",
    ] {
        assert!(
            found[1].as_str().unwrap().contains(part),
            "{part}: {}",
            found[1]
        );
    }
    assert_eq!(
        found[2],
        json!([
            "Pending pods",
            "Cost$ an hour",
            "NodesReadytarget",
            "mainReadytarget"
        ])
    );
    assert_eq!(found[3][0], "Quieter groups (1)");
}

#[test]
fn a_timeline_zooms_and_filters() {
    let probe = "const state = () => [texts('.window')[0].split('.')[0], texts('figcaption')[0], all('circle').length > 0];
        const choose = (value) => { all('select')[0].value = value; all('select')[0].dispatchEvent(new Event('change')); };
        const states = [state()];
        const drawing = all('figure svg')[0], box = drawing.getBoundingClientRect();
        const pointer = (type, x) => drawing.dispatchEvent(new PointerEvent(type, {bubbles: true, clientX: box.left + box.width * x / 500}));
        pointer('pointerdown', 40 + 440 * 0.201); pointer('pointerup', 40 + 440 * 0.401);
        states.push(state());
        press('Whole run'); choose('workload:web');
        states.push(state());
        press('Zoom in'); choose('group:quiet');
        return [...states, state()];";
    let Some(found) = in_the_page(&report("run", &failure("main"), &[], 1), probe) else {
        return;
    };
    let expected = json!([
        ["0s to 15m", "Pending pods", true],
        ["3m to 6m", "Pending pods", false],
        ["0s to 15m", "Pending pods of web", true],
        ["3m45s to 11m15s", "Pending pods", false],
    ]);
    assert_eq!(found, expected);
}

#[test]
fn a_sweep_opens_with_its_answer_its_plot_and_its_table() {
    let scenario = "version: 1
groups: [{name: web, machine: m5.large, min: 1, max: 5}]
steps:
  - deploy: {name: api, replicas: 2, requests: {cpu: 1500m}}
  - wait: 10m";
    let probe = "return [texts('h1')[0], texts('.answer')[1], all('figure:first-child .depth-0').map((it) => it.offsetWidth), all('.rows tbody tr').length, all('.run[open]').length];";
    let Some(found) = in_the_page(
        &report("sweep", scenario, &["--vary=boot=2m,8m", "--seeds=2"], 0),
        probe,
    ) else {
        return;
    };
    assert_eq!(
        [&found[0], &found[3], &found[4]],
        [&json!("Varying boot"), &json!(2), &json!(0)]
    );
    assert!(
        found[1].as_str().unwrap().contains("boot=2m at 2m"),
        "{found}"
    );
    assert!(
        found[2][1].as_u64().unwrap() > 3 * found[2][0].as_u64().unwrap(),
        "{found}"
    );
}

#[test]
fn the_page_of_a_thousand_node_run_stays_small() {
    let scenario = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1000}]
steps:
  - deploy: {name: web, replicas: 1000, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1000}, within: 3 boot}";
    let folder = report("run", scenario, &[], 0);
    assert!(folder.read("out/index.html").len() < 100_000);
    if let Some(found) = in_the_page(
        &folder,
        "return [texts('svg title').join(), all('*').length];",
    ) {
        assert!(
            found[0].to_string().contains("target goes from 1 to 1000")
                && found[1].as_u64() < Some(1000),
            "{found}"
        );
    }
}
