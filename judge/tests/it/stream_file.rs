//! A stream as a file. Every story is judged from its file as well, so the round trip is tested
//! all through this crate's tests.

use nodelab_judge::judge_stream;

use crate::story::*;

const HEADER: &str =
    r#"{"nodelabObservations":1,"scenario":"s","cloud":"aws","seed":0,"terms":{"scan":10000}}"#;
const END: &str = r#"{"at":9,"end":{}}"#;
const LONGEST_LINE: usize = 4 << 20;

#[track_caller]
fn is_refused(file: impl AsRef<[u8]>, line: u32, cause: &str) {
    let error = judge_stream("run.jsonl", file.as_ref())
        .expect_err("the file is bad")
        .to_string();
    assert!(
        error.starts_with(&format!("run.jsonl:{line}:")) && error.contains(cause),
        "{error}"
    );
}

fn judged(file: &str) -> Value {
    json!(judge_stream("run.jsonl", file.as_bytes()).expect("the file is good"))
}

fn around(line: &str) -> String {
    format!("{HEADER}\n{line}\n{END}\n")
}

fn eventful() -> Run {
    let run = lab(2)
        .terms(|it| it.max_memory_gib = Some(64))
        .runs("web", "a-1")
        .pending(3);
    let run = run
        .fault(Hindrance::SlowCloud, SCAN)
        .reads()
        .grows("a", 3)
        .launches("a")
        .wait(MINUTE);
    run.cordons("a-1")
        .evicts("web")
        .terminates("web", 30)
        .ends("a-1")
        .time_is_up()
}

#[test]
fn a_file_holds_no_value_that_could_be_a_secret() {
    let container = json!({
        "name": "main",
        "image": "registry/SECRET",
        "command": ["SECRET"],
        "args": ["SECRET"],
        "env": [{"name": "TOKEN", "value": "SECRET"}],
        "lifecycle": {"preStop": {"exec": {"command": ["SECRET"]}}},
    });
    let pod = json!({
        "metadata": {"annotations": {"token": "SECRET", SAFE_TO_EVICT: "false"}},
        "spec": {
            "containers": [container],
            "initContainers": [container],
            "volumes": [{"name": "v", "csi": {"driver": "d", "volumeAttributes": {"key": "SECRET"}}}],
        },
        "status": {"message": "SECRET", "conditions": [{"type": "Ready", "status": "True", "message": "SECRET"}]},
    });
    let run = lab(1)
        .runs_with("web", "a-1", pod.clone())
        .daemon_set(pod, false);
    let class =
        json!({"metadata": {"name": "c"}, "provisioner": "p", "parameters": {"key": "SECRET"}});
    let run = run.sees(Event::Class(Seen {
        object: decoded!(class),
        gone: false,
    }));
    let file = run.node("a-1", annotated("token", "SECRET")).file();
    assert!(!file.contains("SECRET"), "{file}");
    assert!(file.contains(r#""token":"""#) && file.contains(r#"safe-to-evict":"false""#));
}

#[test]
fn a_file_leaves_out_what_is_usual() {
    let file = Run::new().calls(Call::default()).file();
    assert_eq!(
        file.lines().nth(1),
        Some(r#"{"at":0,"call":{"seq":1,"caller":"core-1","operation":""}}"#)
    );
}

#[test]
fn a_stream_is_known_by_its_beginning() {
    assert!(is_stream(&lab(0).file()));
    assert!(!is_stream("") && !is_stream(r#"{"outcomes":[]}"#));
}

#[test]
fn a_stream_with_a_byte_order_mark_is_known_too() {
    assert!(is_stream(&format!("\u{feff}{HEADER}")));
}

#[test]
fn what_an_editor_does_to_a_file_changes_nothing() {
    let file = eventful().file();
    let windows = format!("\u{feff}{}", file.replace('\n', "\r\n"));
    for edited in [&windows, &file.replace('\n', "\n \n\n"), file.trim_end()] {
        assert_eq!(judged(edited), judged(&file));
    }
}

#[test]
fn a_file_of_another_kind_is_refused() {
    for file in [
        "",
        "\n",
        "name: scenario\n",
        "{}",
        "[1]",
        r#"{"nodelabObservations":"1"}"#,
        END,
    ] {
        is_refused(file, 1, "these are no observations");
    }
    is_refused(b"\x1f\x8b\x08\xff", 1, "UTF-8");
}

#[test]
fn another_version_is_refused() {
    is_refused(
        r#"{"nodelabObservations":2}"#,
        1,
        "have version 2, and this nodelab reads version 1",
    );
}

#[test]
fn terms_that_do_not_parse_are_refused_and_not_dropped() {
    let with = |terms| around("").replace(r#""scan":10000"#, terms);
    is_refused(with(r#""scan":0"#), 1, "a scan that is longer than 0");
    is_refused(with(r#""scan":1,"maxMemoryGib":"32Gi""#), 1, "32Gi");
    is_refused(with(r#""scan":1,"dryRun":1"#), 1, "expected a boolean");
    is_refused(
        with(r#""scan":1,"gpuTotal":4"#),
        1,
        "unknown field `gpuTotal`",
    );
}

#[test]
fn a_file_that_is_cut_short_or_goes_on_after_the_end_is_refused() {
    is_refused(HEADER, 1, "stop before the end of the run");
    is_refused(
        format!("{HEADER}\n{{\"at\":1,\"tick\":{{}}}}\n"),
        2,
        "stop before the end",
    );
    is_refused(format!("{HEADER}\n{{\"at\":1,\"ti"), 2, "EOF");
    is_refused(around(END), 3, "comes after the end of the run");
}

#[test]
fn a_bad_line_is_named_with_its_column_and_cause() {
    let error = judge_stream("run.jsonl", around("\n{\"at\":1,}").as_bytes()).unwrap_err();
    assert_eq!(error.to_string(), "run.jsonl:3:9: trailing comma");
    is_refused(around(r#"{"tick":{}}"#), 2, "missing field `at`");
    is_refused(around(r#"{"at":1,"dance":{}}"#), 2, "Event");
    is_refused(
        around(r#"{"at":1,"node":{"object":{"spec":{"taints":3}}}}"#),
        2,
        "spec.taints",
    );
    is_refused(
        around(&format!("{{\"at\":1,\"note\":{}", "[".repeat(1000))),
        2,
        "recursion limit",
    );
}

#[test]
fn a_line_may_have_four_mebibytes() {
    let padded = |length: usize| format!("{HEADER}\n{END}{}\n", " ".repeat(length - END.len() - 1));
    assert_eq!(judged(&padded(LONGEST_LINE - 1)), judged(&around("")));
    is_refused(padded(LONGEST_LINE + 1), 2, "shorter than 4 MiB");
}

#[test]
fn absurd_numbers_are_refused() {
    let tick_at = |at| around(&format!(r#"{{"at":{at},"tick":{{}}}}"#));
    assert_ne!(judged(&tick_at("100000000000000")), judged(&around("")));
    is_refused(
        tick_at("100000000000001"),
        2,
        "100000000000001 ms is too long a time",
    );
    is_refused(tick_at("-1"), 2, "-1");
    is_refused(tick_at("1e999"), 2, "out of range");
    is_refused(
        around(r#"{"at":1,"group":{"max":4294967296}}"#),
        2,
        "4294967296",
    );
}

#[test]
fn a_time_without_end_is_written_as_one_that_can_be_read() {
    let strike = Event::Strike {
        hinders: None,
        lasts: std::time::Duration::MAX,
    };
    lab(0).sees(strike).passes();
}

#[test]
fn the_largest_numbers_that_a_file_can_hold_are_judged() {
    let long = 100_000_000_000_000;
    let vast = json!({"cpu": "9E", "memory": "9E", "pods": "9E"});
    let run = Run::new().terms(|it| {
        it.scan = ms(long);
        it.provision = ms(long);
        it.backoff = ms(long);
        it.unneeded = ms(long);
        it.max_cpus = Some(u32::MAX);
        it.max_memory_gib = Some(u32::MAX);
        it.surge = u32::MAX;
    });
    let run = run.group_of(
        "a",
        2,
        json!({"status": {"capacity": vast, "allocatable": vast}}),
    );
    let run = run.owner_changes("a", |it| {
        (it.max, it.offering.cpu, it.offering.memory_mib) = (u32::MAX, u32::MAX, u32::MAX)
    });
    let run = run
        .pending_with(4, asks(vast.clone()))
        .runs_with("web", "a-1", asks(vast.clone()))
        .runs_with("peer", "a-1", asks(vast));
    let run = run
        .fault(Hindrance::Cluster, long)
        .wait(long)
        .grows("a", 3)
        .sets_size("a", u32::MAX)
        .cordons("a-1");
    run.evicts("web")
        .terminates("peer", i64::MIN)
        .ends("a-1")
        .time_is_up()
        .breaks(WithinLimits, "CPUs against a limit");
}

#[test]
fn a_file_that_has_lost_any_one_observation_is_still_judged() {
    let file = eventful().file();
    let lines: Vec<_> = file.lines().collect();
    for lost in 1..lines.len() - 1 {
        let rest = [&lines[..lost], &lines[lost + 1..]].concat().join("\n");
        assert_eq!(judged(&rest)["id"], "story");
    }
}
