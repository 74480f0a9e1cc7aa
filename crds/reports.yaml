# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reports.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Report
    plural: reports
    shortNames:
    - rpt
    singular: report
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
        description: Keeps a record of each day, week or month, and mails it.
        properties:
          spec:
            description: What to report, how often, and to whom.
            properties:
              email:
                description: Who gets each report by e-mail. By default nobody.
                nullable: true
                properties:
                  from:
                    description: The sender's address. By default the Secret's `from`, or its `username`.
                    maxLength: 128
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                  serverFrom:
                    description: A Secret with `host`, and perhaps `port`, `tls`, `username`, `password`, `from` and `ca.crt`.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - name
                    type: object
                  to:
                    description: Plain addresses, such as quality@example.org.
                    items:
                      type: string
                    maxItems: 20
                    minItems: 1
                    type: array
                required:
                - serverFrom
                - to
                type: object
              every:
                description: The period that one report covers. A week starts on Monday.
                enum:
                - Day
                - Week
                - Month
                type: string
              grace:
                description: How long a report waits after its period's end, and after the last late reading. By default 10m.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
              inputs:
                description: What to report. Each entry has one of the two fields below.
                items:
                  properties:
                    from:
                      description: A resource's results, or a rule's alerts, as Kind/name.
                      maxLength: 100
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: name a resource that gives results, alerts or commands, like Threshold/frost
                        rule: self.matches('^(SensorCheck|WindowedAverage|WindowedStatistic|Schedule|Formula|Controller|Forecast|Threshold|Pattern|AnomalyDetector|Actuator)/[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$') && !self.matches('/.{64}')
                    quantity:
                      description: The readings of an Ingestion's quantity.
                      maxLength: 40
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: use a-z, 0-9 and _, starting with a letter
                        rule: self.matches('^[a-z][a-z0-9_]*$')
                  type: object
                  x-kubernetes-validations:
                  - message: needs either `quantity` or `from`, and not both
                    rule: has(self.quantity) != has(self.from)
                maxItems: 50
                minItems: 1
                type: array
              runtime:
                default:
                  replicas: 1
                  resources: {}
                  startFrom: Creation
                  suspend: false
                description: How the resource runs. Nothing here changes its results or its ID.
                properties:
                  acceptIncompleteBefore:
                    description: |-
                      Lets an edit start a running total anew, though its readings from before this date, such as "2026-04-20", are
                      gone.
                    nullable: true
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}$
                    type: string
                  pool:
                    description: |-
                      Resources that name the same pool share a Deployment. With an empty name, the resource has its own. By default
                      the chart's `engine.pool`.
                    nullable: true
                    type: string
                  replicas:
                    default: 1
                    description: How many pods share the work. A pool has as many as the most that a member asks for.
                    format: int32
                    minimum: 0.0
                    type: integer
                  resources:
                    default: {}
                    description: The pods' CPU and memory. What is left out comes from the chart's values.
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        description: 'The most that each pod may use, such as `{memory: 256Mi}`.'
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        description: 'What each pod is guaranteed, such as `{cpu: 50m, memory: 32Mi}`.'
                        type: object
                    type: object
                  startFrom:
                    default: Creation
                    description: |-
                      Where a new resource starts: at its `Creation`, or at the `Earliest` event that Kafka or the data folder still
                      has.
                    enum:
                    - Creation
                    - Earliest
                    type: string
                  suspend:
                    default: false
                    description: Stops the resource. When it resumes, it carries on where it stopped and skips nothing.
                    type: boolean
                type: object
              timeZone:
                description: The time zone of its days, such as Europe/Amsterdam. By default UTC.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
              where:
                description: Which nodes count. By default all.
                nullable: true
                properties:
                  excludeNodes:
                    description: |-
                      These nodes never count. In each of the three lists, `*` stands for any text, and an empty list is the same as
                      none.
                    items:
                      type: string
                    type: array
                  groups:
                    description: Only the nodes in these groups count. By default all.
                    items:
                      type: string
                    type: array
                  nodes:
                    description: Only these nodes count. By default all.
                    items:
                      type: string
                    type: array
                type: object
            required:
            - every
            - inputs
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
        title: Report
        type: object
        x-kubernetes-validations:
        - message: a name has up to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.runtime.replicas
        statusReplicasPath: .status.replicas
      status: {}
