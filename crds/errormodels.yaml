# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: errormodels.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: ErrorModel
    plural: errormodels
    shortNames:
    - errors
    singular: errormodel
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
        description: How wrong a windowed result is likely to be. `swale learn` writes it.
        properties:
          spec:
            description: What was learned, and for which computation.
            properties:
              expectedReadings:
                description: How many values a window has when none is lost.
                format: int32
                minimum: 1.0
                type: integer
              leastScale:
                description: 'With it, the leaves'' errors are multiples of a window''s scale: this, a third of its deviation, and two thirds of the recent one.'
                format: double
                minimum: 0.0
                nullable: true
                type: number
              microserviceId:
                description: The ID that its window has without `errorBounds`.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
              tree:
                description: The tree's splits and leaves, from its root.
                items:
                  properties:
                    atMost:
                      description: 'Of a split: if the feature is at most this, the next entry of the list follows.'
                      format: double
                      nullable: true
                      type: number
                    errors:
                      description: A leaf's errors, at the confidences 0.5, 0.7, 0.8, 0.9, 0.95, 0.98 and 0.99.
                      items:
                        format: double
                        type: number
                      maxItems: 7
                      minItems: 7
                      nullable: true
                      type: array
                    feature:
                      description: What a split tests.
                      enum:
                      - MissingShare
                      - Variance
                      - RecentDeviation
                      - Scale
                      - DeviationToScale
                      - null
                      nullable: true
                      type: string
                    otherwise:
                      description: 'Of a split: the place in the list, from 0, of the entry that follows if the feature is higher.'
                      format: int32
                      nullable: true
                      type: integer
                  type: object
                  x-kubernetes-validations:
                  - message: needs `feature`, `atMost` and `otherwise`, or else `errors`
                    rule: has(self.errors) != has(self.feature) && has(self.feature) == has(self.atMost) && has(self.feature) == has(self.otherwise)
                maxItems: 1000
                minItems: 1
                type: array
            required:
            - expectedReadings
            - microserviceId
            - tree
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
        title: ErrorModel
        type: object
        x-kubernetes-validations:
        - message: a name has up to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
