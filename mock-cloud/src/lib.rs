//! A fault-injecting mock of AWS, Azure, GCE and Cluster API whose instances join a cluster.
