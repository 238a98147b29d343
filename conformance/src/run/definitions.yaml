# The kinds that a world with a catalogue has. The defaults are Karpenter's, and all else is open.
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: nodepools.karpenter.sh}
  spec:
    group: karpenter.sh
    scope: Cluster
    names: {kind: NodePool, plural: nodepools}
    versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            <<: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
            properties:
              spec:
                <<: *open
                properties:
                  disruption:
                    <<: *open
                    default: {consolidateAfter: 0s}
                    properties:
                      consolidationPolicy: {type: string, default: WhenEmptyOrUnderutilized}
                      budgets:
                        type: array
                        default: [{nodes: 10%}]
                        items:
                          <<: *open
                          properties:
                            nodes: {type: string, default: 10%}
                  template:
                    <<: *open
                    properties:
                      spec:
                        <<: *open
                        properties:
                          expireAfter: {type: string, default: 720h}
              status:
                <<: *open
                properties:
                  nodes: {type: integer, default: 0}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: ec2nodeclasses.karpenter.k8s.aws}
  spec:
    group: karpenter.k8s.aws
    scope: Cluster
    names: {kind: EC2NodeClass, plural: ec2nodeclasses}
    versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            <<: *open
            properties:
              spec:
                <<: *open
                properties:
                  metadataOptions:
                    <<: *open
                    default: {}
                    properties:
                      httpEndpoint: {type: string, default: enabled}
                      httpProtocolIPv6: {type: string, default: disabled}
                      httpPutResponseHopLimit: {type: integer, default: 1}
                      httpTokens: {type: string, default: required}
