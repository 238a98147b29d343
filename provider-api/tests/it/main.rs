//! The driver layer, over a fake cloud that does as each test says.

mod fake;
mod pacing;
mod reads;
mod writes;
