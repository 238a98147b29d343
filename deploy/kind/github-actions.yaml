# An example workflow for a checkout of nodelab: copy it to .github/workflows/.
name: autoscaler conformance
on: [pull_request]
permissions:
  contents: read
jobs:
  kind:
    runs-on: ubuntu-latest
    # Scenarios take turns in a shared cluster. Narrow them with --only.
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Install nodelab
        run: cargo install --locked --path cli
      - name: Take the core from its image
        run: |
          container=$(docker create registry.k8s.io/autoscaling/cluster-autoscaler:v1.36.1)
          docker cp "$container:/cluster-autoscaler" .
          docker rm "$container"
      - uses: helm/kind-action@v1
        with:
          cluster_name: nodelab
          config: deploy/kind/cluster.yaml
      - name: Run the suite
        run: >
          nodelab conform core --core cluster-autoscaler --core-bin ./cluster-autoscaler
          --cluster kubeconfig --context kind-nodelab --allow-known --report report
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report
