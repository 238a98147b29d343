version: 1
world: linked-world.yaml
steps: [{wait: 1m}]
