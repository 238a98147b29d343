//! Compute Engine managed instance groups as a nodelab CloudProvider.
