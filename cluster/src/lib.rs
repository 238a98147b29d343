//! A Kubernetes cluster to test in: embedded, local processes, or a kubeconfig.
