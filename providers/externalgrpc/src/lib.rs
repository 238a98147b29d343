//! Cluster Autoscaler's externalgrpc protocol, as a server and as a client.
