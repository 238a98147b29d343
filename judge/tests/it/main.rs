//! The judge against short stories: for each rule a run that breaks it and its nearest innocent
//! neighbour, and for each excuse a run on either side of its edge.

mod retirement;
mod story;

mod budgets_hold;
mod call_budget;
mod comes_to_rest;
mod converges;
mod drain_first;
mod drain_has_room;
mod empty_nodes_go;
mod excuses;
mod grace_is_given;
mod hands_off;
mod no_early_removal;
mod no_futile_growth;
mod no_leak;
mod no_runaway;
mod no_waste;
mod node_pools;
mod one_writer;
mod outcome;
mod stream_file;
mod within_limits;
