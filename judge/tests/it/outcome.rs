//! What the judge tells the harness, during a run and after it.

use std::collections::BTreeSet;

use nodelab_judge::Invariant;
use nodelab_report::{Finding, Verdict};

use crate::story::*;

fn rules(run: &Run) -> Vec<String> {
    run.outcome()
        .findings
        .into_iter()
        .map(|it| it.rule)
        .collect()
}

fn stall() -> Event {
    Event::Stall {
        lasted: ms(20 * SECOND),
    }
}

#[test]
fn the_outcome_says_which_run_it_was_and_on_what_terms() {
    let mut run = lab(0).sees(Event::Note("assumed".into())).terms(|it| {
        it.slack = ms(7);
        it.surge = 2;
        it.swap_surge = 3;
        it.flags = vec!["--fast".into()];
        it.may_keep_empty_nodes = true;
    });
    run.header.seed = 42;
    run.header.description = "a tale".into();
    let outcome = run.outcome();
    assert_eq!(
        (&*outcome.id, &*outcome.cloud, &*outcome.description),
        ("story", "aws", "a tale")
    );
    assert_eq!(
        (outcome.verdict, outcome.seed, outcome.elapsed_ms),
        (Verdict::Pass, 42, HOUR)
    );
    assert_eq!(outcome.notes, ["assumed"]);
    assert_eq!(outcome.clock.as_deref(), Some("virtual"));
    let terms = outcome.terms.unwrap().to_string();
    assert_eq!(
        terms,
        "slack 7ms, surge 2, swapSurge 3, may keep empty nodes, flags --fast"
    );
    assert_eq!(
        run.terms(|it| it.wall_clock = true)
            .outcome()
            .clock
            .as_deref(),
        Some("wall")
    );
}

#[test]
fn each_invariant_is_reported_once() {
    let run = lab(0).grows("a", 30).wait(SCAN).grows("a", 30);
    assert_eq!(rules(&run), ["within-limits", "no-futile-growth"]);
    assert_eq!(run.outcome().verdict, Verdict::Fail);
}

#[test]
fn a_finding_has_the_time_at_which_the_core_asked() {
    let run = lab(1)
        .node("a-1", annotated(SCALE_DOWN_DISABLED, "true"))
        .runs("web", "a-1")
        .writes("a", "size");
    let by = run.by_core();
    let run = run
        .wait(SECOND)
        .retarget("a", 30, by)
        .takes("a-1")
        .wait(SECOND);
    let findings = run
        .edits("a-1", Part::Label, "k", Change::Removed)
        .outcome()
        .findings;
    let times: Vec<_> = findings
        .iter()
        .map(|it| (&*it.rule, it.at_ms - HOUR))
        .collect();
    let expected = [
        ("within-limits", 0),
        ("budgets-hold", 0),
        ("no-futile-growth", 0),
        ("drain-first", 0),
        ("hands-off", 2 * SECOND),
    ];
    assert_eq!(times, expected);
}

#[test]
fn time_does_not_run_backward() {
    let mut run = lab(0);
    run.now = 5;
    assert_eq!(run.outcome().elapsed_ms, HOUR);
}

#[test]
fn the_harnesss_own_findings_are_kept() {
    let finding = Finding::new(Verdict::Fail, "expect", ms(1), "no node came");
    assert_eq!(rules(&lab(0).sees(Event::Finding(finding))), ["expect"]);
}

#[test]
fn a_stall_is_an_error_after_which_nothing_is_held_against_the_core() {
    let late = Finding::new(Verdict::Fail, "expect", ms(1), "no node came");
    let outcome = lab(0)
        .grows("a", 1)
        .sees(stall())
        .grows("a", 30)
        .sees(Event::Finding(late))
        .outcome();
    assert_eq!(
        (outcome.verdict, outcome.findings.len()),
        (Verdict::Error, 1)
    );
    assert_eq!(outcome.findings[0].rule, "harness");
    assert!(outcome.findings[0].message.contains("stood still for 20s"));
}

#[test]
fn what_was_found_before_a_stall_stands() {
    let run = lab(0).grows("a", 1).wait(SCAN).sees(stall());
    assert_eq!(rules(&run), ["no-futile-growth", "harness"]);
    assert_eq!(run.outcome().verdict, Verdict::Fail);
}

#[test]
fn the_judge_says_when_it_must_look_again() {
    assert_eq!(lab(0).judge().next_due(), None);
    let run = lab(0).grows("a", 1).wait(LAG - 1);
    assert_eq!(run.judge().next_due(), Some(ms(HOUR + LAG)));
    assert!(!run.judge().has_findings());
    let judge = run.wait(1).judge();
    assert_eq!(judge.next_due(), None);
    assert!(judge.has_findings());
}

#[test]
fn a_run_is_calm_when_nothing_is_on_its_way_stranded_or_leaked() {
    let busy = || lab(1).runs("web", "a-1");
    assert!(busy().judge().is_calm());
    assert!(
        busy()
            .foreign_group("x", 0)
            .someone_resizes("x", 3)
            .judge()
            .is_calm()
    );
    let ending = lab(1).ends("a-1");
    assert!(ending.clone().vanishes("a-1").judge().is_calm());
    let restless = [
        ending,
        busy().pending(1),
        busy().someone_resizes("a", 2),
        busy().cordons("a-1"),
        busy().node_is_gone("a-1"),
        busy().becomes("a-1", Phase::Creating),
    ];
    for (index, run) in restless.iter().enumerate() {
        assert!(
            !run.judge().is_calm() && !run.judge().is_settled(),
            "{index}"
        );
    }
}

#[test]
fn a_calm_run_is_settled_when_empty_nodes_are_gone_and_settings_are_back() {
    let busy = || lab(1).runs("web", "a-1");
    assert!(busy().judge().is_settled());
    for run in [
        busy().pod_is_gone("web"),
        busy().changes_setting("a", "max", "20", "9"),
    ] {
        assert!(run.judge().is_calm() && !run.judge().is_settled());
    }
}

#[test]
fn the_time_to_settle_covers_two_rounds_and_the_longest_backoff() {
    let run = Run::new().terms(|it| (it.slack, it.longest_wait) = (ms(7), ms(500)));
    let rounds = 2 * (PROVISION + UNNEEDED + MINUTE);
    assert_eq!(
        run.header.terms.time_to_settle(),
        ms(rounds + 6 * BACKOFF + 507)
    );
}

#[test]
fn the_harness_can_ask_how_far_an_instance_and_a_pod_have_come() {
    let run = lab(0).pending(1).adds_one("a").wait(SCAN);
    let judge = run.judge();
    assert_eq!(judge.facts().cloud.instances["a-1"].running_at, None);
    assert!(judge.facts().pods.get("p-1").unwrap().is_pending);
    let judge = run.joins("a-1").runs("p-1", "a-1").judge();
    assert_eq!(
        judge.facts().cloud.instances["a-1"].running_at,
        Some(ms(HOUR + SCAN))
    );
    assert!(!judge.facts().pods.get("p-1").unwrap().is_pending);
}

#[test]
fn each_rule_and_excuse_has_a_name_of_its_own_and_a_description_for_the_manual() {
    let rules = Invariant::ALL
        .iter()
        .map(|it| (it.to_string(), it.description()));
    let all: Vec<_> = rules
        .chain(
            Excuse::ALL
                .iter()
                .map(|it| (it.to_string(), it.description())),
        )
        .collect();
    assert_eq!(
        all.iter()
            .map(|(name, _)| name)
            .collect::<BTreeSet<_>>()
            .len(),
        all.len()
    );
    for (name, description) in all {
        assert!(
            description.starts_with(char::is_uppercase) && description.ends_with('.'),
            "{name}"
        );
    }
    assert_eq!(format!("{NoLeak:9}|"), "no-leak  |");
}

#[test]
fn only_a_rise_waits_for_the_watches() {
    let due = |size| lab(1).sets_size("a", size).judge().next_due();
    assert_eq!([0, 1, 2].map(due), [None, None, Some(ms(HOUR + LAG))]);
}

#[test]
fn a_result_on_short_timers_is_in_productions_time() {
    let run = lab(1).terms(|it| it.time_scale = Some(60.0));
    let run = run
        .create("a", None, By::Other)
        .joins("a-2")
        .wait(SECOND * 12);
    let outcome = run.ends("a-2").outcome();
    let finding = &outcome.findings[0];
    assert!(finding.message.contains("12m after it joined"), "{outcome}");
    assert!(finding.at_ms >= 720_000 && outcome.elapsed_ms >= finding.at_ms);
}
