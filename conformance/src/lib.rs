//! Conformance suites for Kubernetes node autoscalers and their cloud providers.
