//! Cluster API MachineDeployments, MachineSets and MachinePools as a nodelab CloudProvider.
