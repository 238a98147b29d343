//! EC2 Auto Scaling groups as a nodelab CloudProvider.
