//! The cron schedules of CronJobs and of NodePools' budgets.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZone};

/// A cron schedule in a time zone: five fields such as `*/10 * * * *`, or a name such as `@daily`.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    /// Parses a schedule in the given time zone, or in UTC if there is none. The error says what is
    /// wrong.
    pub fn parse(text: &str, zone: Option<&str>) -> Result<Self, String> {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .build();
        let cron = (parser.parse(&text.replace("@midnight", "@daily")))
            .map_err(|error| format!("{text:?} is not a cron schedule: {error}"))?;
        let zone = match zone {
            Some(name) => {
                TimeZone::get(name).map_err(|_| format!("{name:?} is not a time zone"))?
            }
            None => TimeZone::UTC,
        };
        Ok(Self { cron, zone })
    }

    /// Returns the first scheduled time after `time`, if there is one.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole_seconds = Timestamp::from_second(time.as_second()).ok()?;
        let next = self
            .cron
            .find_next_occurrence(&whole_seconds.to_zoned(self.zone.clone()), false);
        Some(next.ok()?.timestamp())
    }
}

#[test]
fn schedules_are_read_as_kubernetes_reads_them() {
    let thursday: Timestamp = "2026-01-01T10:20:00.5Z".parse().unwrap();
    for (text, zone, next) in [
        ("*/10 * * * *", None, "2026-01-01T10:30:00Z"),
        ("5/20 * * * ?", None, "2026-01-01T10:25:00Z"),
        ("@midnight", None, "2026-01-02T00:00:00Z"),
        ("0 9 * * mon-wed", None, "2026-01-05T09:00:00Z"),
        ("0 0 20 * 6", None, "2026-01-03T00:00:00Z"),
        ("0 9 * * *", Some("Asia/Tokyo"), "2026-01-02T00:00:00Z"),
    ] {
        let found = Schedule::parse(text, zone).unwrap().next_after(thursday);
        assert_eq!(found.unwrap().to_string(), next, "{text}");
    }
    assert!(Schedule::parse("* * * * * *", None).is_err());
    assert!(Schedule::parse("@daily", Some("Mars/Olympus")).is_err());
}
