//! Reads a series from a table, as Grafana, CloudWatch, Datadog and spreadsheets export it.

mod ambiguity;

use std::time::Duration;

use ::csv::{ReaderBuilder, StringRecord, Trim};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use nodelab_input::{Error, Source, Time};

use super::{HIGHEST_LEVEL, MOST_STEPS, Point};

const TIME_HEADINGS: [&str; 5] = ["time", "timestamp", "ts", "date", "datetime"];
/// CloudWatch puts these rows above the data. The last has the headings.
const PREAMBLE: [&str; 6] = [
    "Id",
    "StatusCode",
    "Messages",
    "Full label",
    "Period",
    "Label",
];
const GAPS: [&str; 6] = ["", "-", "null", "nan", "undefined", "n/a"];
/// Counts since 1970 from each of these on are in nano-, micro- and milliseconds. As seconds, the
/// smallest of them would be in the year 5138.
const FINER_UNITS: [(f64, f64); 3] = [(1e17, 1e9), (1e14, 1e6), (1e11, 1e3)];
const LONGEST_SECONDS: f64 = 366.0 * 86_400.0;
const MOST_COLUMNS: usize = 1000;
const MOST_CELLS: usize = 10_000_000;

struct Table<'a> {
    source: &'a Source,
    delimiter: char,
    headings: StringRecord,
    /// The data rows, with their line numbers.
    rows: Vec<(u64, StringRecord)>,
}

pub(super) fn read(source: &Source, column: Option<&str>) -> Result<Vec<Point>, Error> {
    let table = Table::read(source)?;
    let times = table.times_column();
    let levels = table.levels_column(times, column)?;
    table.refuse_ambiguity(times, levels)?;
    let mut points = Vec::new();
    let mut start = f64::INFINITY;
    for (line, row) in &table.rows {
        let bad = |cause: String| Error::at_line(source.name(), *line, cause);
        let (Some(time), Some(level)) = (row.get(times), row.get(levels)) else {
            return Err(bad(format!(
                "this row ends before column {}",
                times.max(levels) + 1
            )));
        };
        let at = table.seconds(time).ok_or_else(|| {
            bad(format!("{time:?} is not a time: write 2026-01-31 09:00:00, seconds or milliseconds since 1970, or 90s"))
        })?;
        start = start.min(at);
        if !is_gap(level) {
            let number = table
                .number(level)
                .filter(|number| (0.0..=HIGHEST_LEVEL).contains(number));
            let cause = || {
                bad(format!(
                    "{level:?} is not a number from 0 to {HIGHEST_LEVEL:e}; export values without units"
                ))
            };
            points.push((at, number.ok_or_else(cause)?, *line));
        }
    }
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (first, ..) = *points
        .first()
        .ok_or_else(|| Error::in_file(source.name(), "has no levels"))?;
    let mut steps: Vec<Point> = Vec::new();
    // A series that begins late, beside others in one export, had no load until then.
    if start < first {
        steps.push(Point {
            at: Time::default(),
            level: 0.0,
        });
    }
    for (at, level, line) in points {
        let bad = |cause| Err(Error::at_line(source.name(), line, cause));
        if at - start > LONGEST_SECONDS {
            return bad("this time is more than a year after the first");
        }
        let at = Duration::from_secs_f64(at - start).into();
        if steps.last().is_some_and(|last| last.at == at) {
            return bad("an earlier row has this time too; export one series");
        }
        steps.push(Point { at, level });
    }
    Ok(steps)
}

fn is_time(heading: &str) -> bool {
    (TIME_HEADINGS.iter()).any(|known| known.eq_ignore_ascii_case(heading.trim()))
}

fn starts_as_a_number(cell: &str) -> bool {
    let unsigned = cell.trim_start_matches(['-', '+']);
    unsigned.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether a cell is an amount such as `1,200` or `1.2 K`.
fn is_amount(cell: &str) -> bool {
    let unit = cell.trim_start_matches(|c: char| c.is_ascii_digit() || "+-., '".contains(c));
    starts_as_a_number(cell)
        && !ambiguity::lacks_leading_year(cell)
        && !unit.contains(|c: char| c.is_ascii_digit())
        && date(cell).is_none()
}

fn date(cell: &str) -> Option<Timestamp> {
    // Digits alone are a count, though ISO 8601 could read some as a date.
    let dashed = cell.trim_end_matches(" UTC").replace('/', "-");
    if !dashed.contains('-') || ambiguity::lacks_leading_year(cell) {
        return None;
    }
    let civil = (dashed.parse().ok()).or_else(|| DateTime::strptime("%F %T", &dashed).ok());
    let in_utc = || Some(civil?.to_zoned(TimeZone::UTC).ok()?.timestamp());
    dashed.parse().ok().or_else(in_utc)
}

fn is_gap(cell: &str) -> bool {
    GAPS.iter().any(|gap| gap.eq_ignore_ascii_case(cell))
}

impl<'a> Table<'a> {
    fn read(source: &'a Source) -> Result<Self, Error> {
        let is_hint = |line: &str| line.trim_matches('"').starts_with("sep=");
        let is_row =
            |line: &&str| !line.trim().is_empty() && !line.starts_with('#') && !is_hint(line);
        // A title may come before the headings, and has no separator.
        let mut lines = source.text().lines().filter(is_row);
        let first = lines
            .find(|line| line.contains(['\t', ';', ',']))
            .unwrap_or_default();
        let unquoted: String = first.split('"').step_by(2).collect();
        let delimiter = [b'\t', b';']
            .into_iter()
            .find(|mark| unquoted.contains(char::from(*mark)))
            .unwrap_or(b',');
        if source
            .text()
            .bytes()
            .filter(|byte| *byte == delimiter)
            .count()
            > MOST_CELLS
        {
            let cause = format!("is over the limit of {MOST_CELLS} cells");
            return Err(Error::in_file(source.name(), cause));
        }
        let mut table = Self {
            source,
            delimiter: delimiter.into(),
            headings: StringRecord::new(),
            rows: Vec::new(),
        };
        let mut reader = ReaderBuilder::new();
        reader
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .comment(Some(b'#'));
        let text = source.text();
        for row in reader.from_reader(text.as_bytes()).into_records() {
            let row = row.map_err(|error| Error::in_file(source.name(), error))?;
            // A record's position is where the last one ended, before any lines that were passed over.
            let line = row.position().map_or(1, |at| {
                let rest = text.get(at.byte() as usize..).unwrap_or_default().lines();
                at.line()
                    + rest
                        .take_while(|line| line.is_empty() || line.starts_with('#'))
                        .count() as u64
            });
            if row.len() > MOST_COLUMNS {
                let cause = format!("a table can have at most {MOST_COLUMNS} columns");
                return Err(Error::at_line(source.name(), line, cause));
            }
            let lead = row.get(0).unwrap_or_default();
            if row.iter().all(str::is_empty) || is_hint(lead) {
                continue;
            }
            let is_data = starts_as_a_number(lead)
                || (row.iter().any(|cell| date(cell).is_some()) && row.iter().any(is_amount));
            let is_heading = PREAMBLE.contains(&lead)
                || (row.iter().any(is_time) && !table.headings.iter().any(is_time))
                || (table.headings.is_empty() && !is_data);
            if table.rows.is_empty() && is_heading {
                table.headings = row;
            } else if table.rows.len() < MOST_STEPS {
                table.rows.push((line, row));
            } else {
                return Err(Error::at_line(
                    source.name(),
                    line,
                    format!("a table can have at most {MOST_STEPS} rows"),
                ));
            }
        }
        Ok(table)
    }

    /// The cells of a column, with their lines.
    fn column(&self, index: usize) -> impl Iterator<Item = (u64, &str)> + Clone {
        (self.rows.iter()).filter_map(move |(line, row)| Some((*line, row.get(index)?)))
    }

    fn varies(&self, index: usize) -> bool {
        let mut cells = self.column(index).map(|(_, cell)| cell);
        cells
            .next()
            .is_some_and(|first| self.rows.len() == 1 || cells.any(|cell| cell != first))
    }

    fn times_column(&self) -> usize {
        let headed = |is_it: fn(&str) -> bool| self.headings.iter().position(is_it);
        let of_dates = || {
            let mut cells = self.rows.first()?.1.iter().enumerate();
            cells.position(|(index, cell)| date(cell).is_some() && self.varies(index))
        };
        // `Time (ms)` may also head a latency.
        let with_unit = || headed(|heading| is_time(heading.split('(').next().unwrap_or_default()));
        headed(is_time)
            .or_else(of_dates)
            .or_else(with_unit)
            .unwrap_or(0)
    }

    fn levels_column(&self, times: usize, wanted: Option<&str>) -> Result<usize, Error> {
        let headings: Vec<_> = self.headings.iter().collect();
        let bad = |cause: String| Error::in_file(self.source.name(), cause);
        if let Some(wanted) = wanted {
            let found = headings.iter().position(|heading| *heading == wanted);
            return found.ok_or_else(|| {
                bad(format!(
                    "has no column {wanted:?}; its headings are {headings:?}"
                ))
            });
        }
        let width = self
            .rows
            .first()
            .map_or(0, |(_, row)| row.len())
            .max(headings.len());
        let has_numbers = |index: &usize| {
            let mut cells = self.column(*index).map(|(_, cell)| cell);
            // Amounts with units cannot be read, but may well be the column that is meant.
            cells.clone().any(|cell| self.number(cell).is_some())
                || (cells.any(is_amount) && self.varies(*index))
        };
        match (0..width)
            .filter(|index| *index != times)
            .filter(has_numbers)
            .collect::<Vec<_>>()[..]
        {
            [only] => Ok(only),
            // Its cells will be refused one by one.
            [] => Ok(times + 1),
            _ if headings.is_empty() => Err(bad(
                "has several columns of numbers; add headings, with no # before them, and choose one with `column`".into(),
            )),
            _ => Err(bad(format!(
                "has several columns of numbers; choose one with `column`, from the headings {headings:?}"
            ))),
        }
    }

    fn number(&self, cell: &str) -> Option<f64> {
        let number = if self.delimiter == ';' {
            cell.replace(',', ".").parse()
        } else {
            cell.parse()
        };
        number.ok().filter(|number: &f64| number.is_finite())
    }

    /// Reads a cell as a time in seconds. The origin is arbitrary, so only differences matter.
    fn seconds(&self, cell: &str) -> Option<f64> {
        if let Some(number) = self.number(cell) {
            let unit = FINER_UNITS.iter().find(|(from, _)| number >= *from);
            return Some(unit.map_or(number, |(_, a_second)| number / a_second));
        }
        let length = || {
            Some(
                cell.parse::<Time>()
                    .ok()?
                    .resolve(&Default::default())
                    .as_secs_f64(),
            )
        };
        date(cell)
            .map(|time| time.as_duration().as_secs_f64())
            .or_else(length)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn steps(text: &str, column: Option<&str>) -> Result<String, String> {
        let steps = read(&Source::new("t.csv", text), column).map_err(|error| error.to_string())?;
        Ok(steps
            .iter()
            .map(|step| format!("{}={} ", step.at, step.level))
            .collect())
    }

    #[test]
    fn reads_what_tools_export() {
        for text in [
            "\"Time\",\"sum(rate(x[5m])); by a\"\n2026-01-31 09:00:00,2\n2026-01-31 09:00:30,\n2026-01-31 09:01:00,3.5\n",
            "sep=,\nTime,rps\n1769850000000,2\n1769850060000,3.5",
            "1769850000000000,2\n1769850060000000,3.5",
            "1769850000000000000,2\n1769850060000000000,3.5",
            "1769850060,3.5\n\n1769850000,2\n",
            "Id,m1\nStatusCode,Complete\nMessages,\nFull label,a b\nLabel,Count\n2026/01/31 09:00:00,2\n2026/01/31 09:01:00,3.5\n",
            "query,group,time,value\nq,*,2026-01-31T09:00:00.000Z,2\nq,*,2026-01-31T10:01:00+01:00,3.5\n",
            "# by hand\nZeit;Last\n0s;2\n30s;NaN\n1m;3,5\n",
            "t\tv\n0\t2\n60\t3.5\n",
            "Monday's requests\n\nTime;rps\n0;2\n60;3.5\n",
            "When,Traffic\nTime,rps\n0,2\n60,3.5\n",
            "-120,2\n-60,3.5\n",
            "api,2026-01-31 09:00:00,2\napi,2026-01-31 09:01:00,3.5\n",
            "Time,instance,code,value\n0,10.0.0.1:9100,2xx,2\n60,10.0.0.2:9100,2xx,3.5\n",
            "elapsed,run,rps\n0,2026-01-31,2\n60,2026-01-31,3.5\n",
            "host,at,rps\nweb,2026-01-31 9:00:00,2\nweb,2026-01-31 9:01:00,3.5\n",
        ] {
            assert_eq!(steps(text, None).as_deref(), Ok("0s=2 1m=3.5 "), "{text}");
        }
        assert_eq!(
            steps("Time,a,b\n0,1,5\n", Some("b")).as_deref(),
            Ok("0s=5 ")
        );
        assert_eq!(
            steps("Time,a\n0,\n60,\n180,5\n", None).as_deref(),
            Ok("0s=0 3m=5 ")
        );
        let latency = "at,rps,Time (s)\n2026-01-31 09:00:00,2,0.5\n2026-01-31 09:01:00,3,0.2\n";
        assert_eq!(steps(latency, Some("rps")).as_deref(), Ok("0s=2 1m=3 "));
        for time in ["at", "Timestamp (UTC)"] {
            let numbered =
                format!(",{time},rps\n0,2026-01-31 09:00:00,2\n1,2026-01-31 09:01:00,3\n");
            assert_eq!(steps(&numbered, Some("rps")).as_deref(), Ok("0s=2 1m=3 "));
        }
    }

    #[test]
    fn errors_name_the_line() {
        for (text, error) in [
            (
                "Time,a\n0,1\n\n# note\n60,1.2 K\n",
                "t.csv:5:1: \"1.2 K\" is not a number",
            ),
            ("Time,a\n0,-1\n", "t.csv:2:1: \"-1\" is not a number"),
            ("Time,a\nnoon,1\n", "t.csv:2:1: \"noon\" is not a time"),
            ("0,1\n60\n", "t.csv:2:1: this row ends before column 2"),
            ("0,1\n0,2\n", "t.csv:2:1: an earlier row has this time"),
            (
                "0,1\n1769850000,2\n",
                "t.csv:2:1: this time is more than a year",
            ),
            ("Time,a,b\n0,1,2\n", "t.csv: has several columns"),
            ("Time,a,b\n0,1.1 K,2\n", "t.csv: has several columns"),
            (
                "0\t800\n60\t1.200\n",
                "t.csv:2:1: the point in \"1.200\" may",
            ),
            ("0;800\n60;1,200\n", "t.csv:2:1: the comma in \"1,200\" may"),
            ("0,800\n60,1,200\n", "t.csv:2:1: this row has more cells"),
            ("0,1,\"a\n60,2,b\n", "t.csv:1:1: a quote in this row is not"),
            (
                "0,1\n########,2\n",
                "t.csv:2:1: \"########\" is a spreadsheet's",
            ),
            (
                "0,1\n#DIV/0!,2\n",
                "t.csv:2:1: \"#DIV/0!\" is a spreadsheet's",
            ),
            ("hours,a\n0,1\n1,2\n", "t.csv:2:1: \"0\" may be in the unit"),
            (
                "0.375,1\n0.5,2\n",
                "t.csv:1:1: \"0.375\" may be a spreadsheet's",
            ),
            (
                "202601310959,1\n",
                "t.csv:1:1: \"202601310959\" may be a date",
            ),
            ("Time,a\n", "t.csv: has no levels"),
            (
                "Time,a\n1/2/26 0:00:00,1\n",
                "t.csv:2:1: \"1/2/26 0:00:00\" may have the day or the month first",
            ),
            (
                "Time,a\n01.02.2026 09:00,1\n",
                "t.csv:2:1: \"01.02.2026 09:00\" may have the day",
            ),
            (
                "Time,a\n26-01-02 09:00:00,1\n",
                "t.csv:2:1: \"26-01-02 09:00:00\" may have the day",
            ),
            (
                "46035.375,1\n46035.5,2\n",
                "t.csv:1:1: \"46035.375\" may be a spreadsheet's",
            ),
            (
                "0;800\n60;1.200\n",
                "t.csv:2:1: the point in \"1.200\" may mark",
            ),
            (
                &",".repeat(1000),
                "t.csv:1:1: a table can have at most 1000 columns",
            ),
        ] {
            let message = steps(text, None).unwrap_err();
            assert!(message.starts_with(error), "{message}");
        }
        let split = steps("Time,a\n0,1,200\n", Some("a")).unwrap_err();
        assert!(
            split.starts_with("t.csv:2:1: this row has more cells"),
            "{split}"
        );
        assert!(
            steps("Time,a\n0,1\n", Some("b"))
                .unwrap_err()
                .contains("no column \"b\"")
        );
    }

    proptest! {
        #[test]
        fn whatever_is_read_is_a_valid_load(text in "((-?[0-9.]{1,4}(e[0-9]{1,3})?|é|\"|#|1m)[,;\n]){0,12}") {
            if let Ok(steps) = read(&Source::new("t.csv", text), None) {
                let load = crate::Load { steps: Some(steps), ..Default::default() };
                prop_assert_eq!(load.check(), Ok(()));
            }
        }
    }
}
