//! Mistakes that authors of autoscalers make, thought up without a look at the judge. Add none
//! after reading it: what they show is that it catches bugs for which it was not written.

mod apis;
mod choosing;
mod draining;
mod growing;
mod overreach;

use super::{Broken, Origin};

pub(super) fn all() -> Vec<Broken> {
    Origin::Invented.of([
        growing::all(),
        choosing::all(),
        draining::all(),
        overreach::all(),
        apis::all(),
    ])
}
