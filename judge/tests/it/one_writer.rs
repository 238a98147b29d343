use crate::story::*;

const LEASE: u64 = 15 * SECOND;

fn lease(holder: Option<&str>, is_usurped: bool, had_left: u64) -> Event {
    let holder = holder.map(Into::into);
    let had_left = ms(had_left);
    let lasts = ms(LEASE);
    Event::Lease {
        holder,
        is_usurped,
        had_left,
        lasts,
    }
}

fn led() -> Run {
    lab(0)
        .sees(lease(Some("core-1"), false, 0))
        .writes("a", "tag")
}

#[test]
fn only_one_replica_writes_in_a_term() {
    led().writes("a", "tag").passes();
    led().replica("core-2").calls(Call::default()).passes();
    let telling = "core-1 and core-2 both wrote to the cloud in one term";
    led()
        .replica("core-2")
        .writes("a", "tag")
        .breaks(OneWriter, telling);
    lab(0)
        .writes("a", "tag")
        .replica("core-2")
        .writes("a", "tag")
        .breaks(OneWriter, telling);
}

#[test]
fn a_new_term_has_a_new_writer_and_the_old_one_is_silent() {
    let run = led()
        .sees(lease(Some("core-2"), false, 0))
        .replica("core-2")
        .writes("a", "tag");
    run.passes();
    run.replica("core-1")
        .writes("a", "tag")
        .breaks(OneWriter, "core-2 and core-1");
}

#[test]
fn a_replica_may_follow_one_that_has_stopped() {
    let run = |stopped: &str| {
        let run = lab(0).writes("a", "tag").sees(Event::Stopped {
            caller: stopped.into(),
        });
        run.replica("core-2").writes("a", "tag")
    };
    run("core-1").passes();
    run("core-3").breaks(OneWriter, "both wrote");
}

#[test]
fn a_leader_has_one_lease_duration_to_notice_that_it_is_deposed() {
    let run = |time| led().sees(lease(Some("harness"), true, LEASE)).wait(time);
    run(LEASE + LAG).writes("a", "tag").passes();
    run(LEASE + LAG + 1)
        .writes("a", "tag")
        .breaks(OneWriter, "core-1 called Write after it had lost the Lease");
    run(HOUR)
        .sees(lease(Some("core-1"), false, 0))
        .writes("a", "tag")
        .passes();
}

#[test]
fn a_lease_is_taken_only_when_it_has_run_out_or_been_given_up() {
    let run = |had_left| led().sees(lease(Some("core-2"), false, had_left));
    run(LAG).passes();
    run(LAG + 1).breaks(
        OneWriter,
        "took the Lease from its holder 3ms before it ran out",
    );
    led()
        .sees(lease(None, false, LEASE))
        .sees(lease(Some("core-2"), false, LEASE))
        .passes();
}
