//! The autoscalers that the suite can run.

mod reference;

pub use reference::Reference;
