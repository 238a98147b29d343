//! The provider suite.
