//! A broken core for each harm that an audit once got past the suite.

mod excuses;
mod harm;

use super::{Broken, Origin};

pub(super) fn all() -> Vec<Broken> {
    Origin::Sheet.of([excuses::all(), harm::all()])
}
