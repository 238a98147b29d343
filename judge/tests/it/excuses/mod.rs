//! Each excuse just inside its edge, just outside it, and beside harm that it does not explain.

mod allowances;
mod losses;
mod views;
mod write_race;
