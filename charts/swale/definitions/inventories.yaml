# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inventories.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Inventory
    plural: inventories
    shortNames:
    - inv
    singular: inventory
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.microserviceId
      name: ID
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .status.outputs[0]
      name: Topic
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Says which nodes a group should have, what they are called, and which devices speak for them. It has no pods.
        properties:
          spec:
            description: The nodes of one group.
            properties:
              group:
                description: The group of these nodes. A listed device that names no group gets this one. By default the Inventory's name.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
              nodes:
                description: The nodes that the group should have, up to 10,000.
                items:
                  properties:
                    devices:
                      description: The devices that have spoken for it, one at a time. By default the one that sends the node's own ID.
                      items:
                        properties:
                          from:
                            description: The first timestamp at which it speaks for the node, such as 2026-05-02T09:00:00Z. By default it always has.
                            maxLength: 64
                            nullable: true
                            pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$
                            type: string
                          id:
                            description: The nodeId that the device sends. Put one like 0x00158d01 in quotes.
                            maxLength: 128
                            minLength: 1
                            nullable: true
                            type: string
                          probe:
                            description: 'In place of `id`: a probe''s serial number, wherever a device lists it. Letter case doesn''t count.'
                            maxLength: 48
                            minLength: 6
                            nullable: true
                            pattern: ^[A-Za-z0-9:_-]+$
                            type: string
                          until:
                            description: The first timestamp at which it no longer does. By default it has no end.
                            maxLength: 64
                            nullable: true
                            pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: needs either `id` or `probe`, and not both
                          rule: has(self.id) != has(self.probe)
                      maxItems: 32
                      nullable: true
                      type: array
                    id:
                      description: The nodeId that its readings, results and alerts have.
                      maxLength: 128
                      minLength: 1
                      type: string
                    label:
                      description: The name that people see for it, such as North bench.
                      maxLength: 128
                      minLength: 1
                      nullable: true
                      type: string
                    retired:
                      description: When it went out of use, such as 2026-06-01. Its alerts resolve then, and later readings are dropped.
                      maxLength: 64
                      nullable: true
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$
                      type: string
                    silentAfter:
                      description: For how long it may be unheard before it counts as silent. By default Swale learns that from its pauses.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                        rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
                  required:
                  - id
                  type: object
                maxItems: 10000
                type: array
            required:
            - nodes
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the operator has made of the resource.
            nullable: true
            properties:
              conditions:
                description: Ready, and Reconciling or Stalled while it is not.
                items:
                  description: One aspect of the resource's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              historyFrom:
                description: The timestamp from which a window or a Formula computes its history, after an edit or for a running total.
                format: date-time
                nullable: true
                type: string
              inputs:
                description: The topics that it reads.
                items:
                  type: string
                type: array
              lastGoodSpec:
                description: The last spec that could run. It stays in effect while an edit is held back.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              microserviceId:
                description: Names the computation by its parameters. The pods carry it as a label.
                nullable: true
                type: string
              moveTime:
                description: When it last moved into or out of a pool.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes; -1 until the operator has seen the resource.
                format: int64
                type: integer
              outputs:
                description: The topics that it writes, its own first.
                items:
                  type: string
                type: array
              pool:
                description: The pool that it runs in.
                nullable: true
                type: string
              replicas:
                default: 0
                description: How many pods there are.
                format: int32
                type: integer
              selector:
                description: The label selector of those pods.
                nullable: true
                type: string
              siteStart:
                description: When the namespace's first resource started.
                format: date-time
                nullable: true
                type: string
              startTime:
                description: When the present computation began.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Inventory
        type: object
        x-kubernetes-validations:
        - message: a name has up to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
