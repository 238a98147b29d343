//! What is wrong with a file, and where.

use std::fmt;

/// An error in an input file. It holds the file, the line and column where they are known, and the
/// cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(crate) file: String,
    pub(crate) place: Option<(u64, u64)>,
    pub(crate) cause: String,
}

impl Error {
    /// Creates an error about a file as a whole.
    pub fn in_file(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self {
            file: file.to_string(),
            place: None,
            cause: cause.to_string(),
        }
    }

    /// Returns what is wrong, without the file, line and column.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// Creates an error at a line and column of a file, both counted from 1.
    pub fn at(file: impl fmt::Display, line: u64, column: u64, cause: impl fmt::Display) -> Self {
        Self {
            place: Some((line, column)),
            ..Self::in_file(file, cause)
        }
    }

    /// Creates an error about one line of a file, counted from 1.
    pub fn at_line(file: impl fmt::Display, line: u64, cause: impl fmt::Display) -> Self {
        Self::at(file, line, 1, cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Some((line, column)) => write!(f, "{}:{line}:{column}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for Error {}

/// Something wrong with a value that parsed, at a path such as `groups/0/min`.
/// [`Source::error`](crate::Source::error) turns the path into a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub(crate) path: Vec<String>,
    pub(crate) cause: String,
}

impl Problem {
    /// Creates a problem with the value that is being checked.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self {
            path: Vec::new(),
            cause: cause.to_string(),
        }
    }

    /// Creates a problem with one key of the value that is being checked.
    pub fn at(key: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(cause).within(key)
    }

    /// Returns what is wrong, without the path.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The keys and indexes that lead to the value.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// Adds a key or index to the front of the problem's path.
    #[must_use]
    pub fn within(mut self, key: impl fmt::Display) -> Self {
        self.path.insert(0, key.to_string());
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path.join("."))?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Problem {}
