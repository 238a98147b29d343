//! Refuses a table that would read as something other than what was meant.

use nodelab_input::Error;

use super::{Table, starts_as_a_number};

/// A spreadsheet counts days, and these are the years 2000 to 2099.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;
const OTHER_UNITS: [&str; 8] = [
    "minute",
    "min",
    "hour",
    "hr",
    "h",
    "day",
    "ms",
    "millisecond",
];

/// The number of an ambiguous line and the reason, if there is such a line.
type Doubt = Option<(u64, String)>;

/// Whether a cell begins with a date, such as `1/2/26`, whose first number is no year of four digits.
pub(super) fn lacks_leading_year(cell: &str) -> bool {
    let date = cell.split([' ', 'T', ',']).next().unwrap_or_default();
    let parts: Vec<_> = date.split(['/', '-', '.']).collect();
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    parts.len() == 3 && parts.iter().all(is_number) && parts[0].len() < 4 && parts[1].len() < 3
}

impl Table<'_> {
    pub(super) fn refuse_ambiguity(&self, times: usize, levels: usize) -> Result<(), Error> {
        let doubt = (self.lost_row())
            .or_else(|| self.doubtful_dates(times))
            .or_else(|| self.doubtful_times(times))
            .or_else(|| self.thousands(levels, '.'))
            .or_else(|| self.thousands(levels, ','))
            .or_else(|| self.split_number());
        match doubt {
            Some((line, cause)) => Err(Error::at_line(self.source.name(), line, cause)),
            None => Ok(()),
        }
    }

    /// Finds a row that reads as a comment, or as a part of the cell above.
    fn lost_row(&self) -> Doubt {
        let is_spreadsheet_error = |cell: &str| {
            let name = cell.trim_start_matches('#');
            (name.is_empty() && cell.len() > 2)
                || (cell.starts_with('#')
                    && !name.contains(' ')
                    && (name.ends_with(['!', '?']) || name == "N/A"))
        };
        let as_comment = (1..)
            .zip(self.source.text().lines())
            .find_map(|(line, text)| {
                let (lead, _) = text.split_once(self.delimiter)?;
                is_spreadsheet_error(lead).then(|| {
                    (
                        line,
                        format!("{lead:?} is a spreadsheet's error, not a time"),
                    )
                })
            });
        let is_row = |text: &str| starts_as_a_number(text) && text.contains(self.delimiter);
        let swallows = |cell: &str| cell.lines().skip(1).any(is_row);
        as_comment.or_else(|| {
            let (line, _) = self.rows.iter().find(|(_, row)| row.iter().any(swallows))?;
            Some((*line, "a quote in this row is not closed".into()))
        })
    }

    fn doubtful_dates(&self, times: usize) -> Doubt {
        let (line, cell) = self
            .column(times)
            .find(|(_, cell)| lacks_leading_year(cell))?;
        Some((
            line,
            format!(
                "{cell:?} may have the day or the month first; write dates with the whole year first, as 2026-01-31 09:00:00"
            ),
        ))
    }

    /// Finds bare numbers that count something other than seconds.
    fn doubtful_times(&self, times: usize) -> Doubt {
        let (line, first) = self.column(times).next()?;
        let all = |holds: &dyn Fn(f64, &str) -> bool| {
            self.column(times)
                .all(|(_, cell)| self.number(cell).is_some_and(|n| holds(n, cell)))
        };
        let heading = self.headings.get(times).unwrap_or_default().to_lowercase();
        let is_unit = |word: &str| {
            OTHER_UNITS
                .iter()
                .any(|unit| word.strip_suffix('s').unwrap_or(word) == *unit || word == *unit)
        };
        let kind = if all(&|n, _| SPREADSHEET_DAYS.contains(&n))
            || (self.rows.len() > 1
                && all(&|n, _| (0.0..1.0).contains(&n))
                && !all(&|n, _| n == 0.0))
        {
            "a spreadsheet's count of days"
        } else if all(&|n, cell| {
            n > 0.0
                && cell.starts_with("20")
                && [8, 12, 14].contains(&cell.len())
                && !cell.contains(['.', ','])
        }) {
            "a date without separators"
        } else if heading.split(|c: char| !c.is_alphabetic()).any(is_unit) && all(&|n, _| n < 1e9) {
            "in the unit of its heading"
        } else {
            return None;
        };
        let cause = format!(
            "{first:?} may be {kind}; write times as 2026-01-31 09:00:00 or 90m, or count seconds from 0"
        );
        Some((line, cause))
    }

    fn thousands(&self, levels: usize, mark: char) -> Doubt {
        let cells = self.column(levels);
        let mut marked = cells.clone().filter(|(_, cell)| cell.contains(mark));
        let (line, first) = marked.clone().next()?;
        let may_be_thousands = |(_, cell): (u64, &str)| {
            cell.split_once(mark).is_some_and(|(whole, rest)| {
                (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
            })
        };
        // 800 beside 1.200 is more likely to be two thirds of it than 667 times as much.
        let has_hundreds = || {
            let mut unmarked = cells.clone().filter(|(_, cell)| !cell.contains(mark));
            unmarked.any(|(_, cell)| {
                self.number(cell)
                    .is_some_and(|n| (100.0..1000.0).contains(&n))
            })
        };
        let is_doubtful = match (self.delimiter, mark) {
            (';', '.') => true,
            (';', ',') | ('\t', '.') => has_hundreds(),
            _ => false,
        };
        let name = if mark == '.' { "point" } else { "comma" };
        (is_doubtful && marked.all(may_be_thousands)).then(|| {
            (line, format!("the {name} in {first:?} may mark thousands; write no such mark, or other than three decimals"))
        })
    }

    /// Finds a number that the delimiter splits: between commas, `1,200` is two cells.
    fn split_number(&self) -> Doubt {
        let width = match self.headings.len() {
            0 | 1 => self
                .rows
                .iter()
                .map(|(_, row)| row.len())
                .filter(|width| *width > 1)
                .min()?,
            width => width,
        };
        let mut rows = self.rows.iter();
        let (line, _) = rows.find(|(_, row)| {
            row.iter().skip(width).any(|cell| {
                starts_as_a_number(cell) || (self.headings.len() > 1 && !cell.is_empty())
            })
        })?;
        Some((
            *line,
            "this row has more cells than the others; write numbers without a mark for thousands"
                .into(),
        ))
    }
}
