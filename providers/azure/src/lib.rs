//! Azure Virtual Machine Scale Sets as a nodelab CloudProvider.
