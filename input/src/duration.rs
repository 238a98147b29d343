//! Durations such as `1h30m`, as Go writes them and as people do.

use std::time::Duration;

/// The name of each unit, and its length in seconds.
type Units = [(&'static str, f64)];

const GO_UNITS: &Units = &[
    ("ns", 1e-9),
    ("us", 1e-6),
    ("\u{B5}s", 1e-6),
    ("\u{3BC}s", 1e-6),
    ("ms", 0.001),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
];
const PLAIN_UNITS: &Units = &[
    ("ms", 0.001),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
    ("d", 86400.0),
];

/// Reads a duration in a flag or an annotation, such as `90s`, `1h30m` or `0`. It accepts what
/// `kube::core::Duration` does, except a negative one.
pub fn parse_go_duration(text: &str) -> Option<Duration> {
    if text.starts_with('-') || text.contains(char::is_whitespace) {
        return None;
    }
    let text = text.trim_start_matches('+').trim_start_matches('-');
    // A zero at the end needs no unit.
    let text = text.strip_suffix('0').unwrap_or(text);
    let mut total = Duration::ZERO;
    for seconds in terms(text, GO_UNITS)? {
        total = total.checked_add(Duration::try_from_secs_f64(seconds).ok()?)?;
    }
    Some(total)
}

/// Reads a duration in one of our own files, which may also have spaces and days: `1d 12h`.
pub(crate) fn plain_seconds(text: &str) -> Option<f64> {
    terms(text, PLAIN_UNITS)?.into_iter().reduce(|a, b| a + b)
}

/// Splits the text into numbers with units, and returns each in seconds.
fn terms(mut text: &str, units: &Units) -> Option<Vec<f64>> {
    let mut terms = Vec::new();
    while !text.is_empty() {
        let (number, rest) = split_number(text);
        let rest = rest.trim_start();
        let (unit, seconds) = units.iter().find(|(unit, _)| rest.starts_with(unit))?;
        terms.push(number.parse::<f64>().ok()? * seconds);
        text = rest[unit.len()..].trim_start();
    }
    Some(terms)
}

pub(crate) fn split_number(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    )
}

/// Writes a duration as Go and this crate read it, to the millisecond: `1h30m`, `250ms`.
pub fn format_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    if (1..1000).contains(&millis) {
        return format!("{millis}ms");
    }
    let hours = millis / 3_600_000;
    let minutes = millis / 60_000 % 60;
    let seconds = (millis % 60_000) as f64 / 1000.0;
    let mut parts = Vec::new();
    if hours > 0 {
        parts.push(format!("{hours}h"));
    }
    if minutes > 0 {
        parts.push(format!("{minutes}m"));
    }
    if seconds > 0.0 || millis == 0 {
        parts.push(format!("{seconds}s"));
    }
    parts.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_are_read_as_kube_reads_them() {
        let pieces = [
            "",
            "0",
            "15",
            ".",
            "0.1",
            "99999999999999999999",
            "+",
            "-",
            " ",
            "ns",
            "us",
            "\u{B5}s",
            "\u{3BC}s",
            "s",
            "m",
            "h",
            "d",
            "e",
        ];
        let mut texts = vec![String::new()];
        for _ in 0..4 {
            let longer = texts
                .iter()
                .flat_map(|text| pieces.map(|piece| format!("{text}{piece}")));
            texts = longer.collect();
        }
        for text in texts {
            let theirs = text.parse::<kube::core::Duration>().ok();
            let theirs = theirs
                .filter(|time| !time.is_negative())
                .map(Duration::from);
            assert_eq!(parse_go_duration(&text), theirs, "{text:?}");
        }
    }

    #[test]
    fn our_own_files_may_have_days_and_spaces() {
        assert_eq!(plain_seconds("1d 12 h"), Some(129_600.0));
        assert_eq!(plain_seconds("5us"), None);
        assert_eq!(plain_seconds(""), None);
    }
}
