# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: forecasts.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Forecast
    plural: forecasts
    singular: forecast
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
        description: A value some time ahead, with bounds, learned from its own past.
        properties:
          spec:
            description: What to forecast, and how far ahead.
            properties:
              ahead:
                description: How far ahead to look, from 1m to 168h.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
              confidence:
                description: How often the bounds should hold, from 0.5 to 0.99. By default 0.8.
                format: double
                nullable: true
                type: number
              copyTo:
                description: A topic of your naming that also gets the results.
                maxLength: 200
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: use letters, digits, `.`, `_` and `-`, starting with a letter or digit
                  rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                - message: is named like Swale's own topics; choose another name
                  rule: '!self.replace(''.'', ''_'').matches(''^(sensor_telemetry_|windowed_|swale_|(sensor_check|schedule|formula|controller|forecast|threshold|pattern|anomaly_detector|actuator)_(.*_)?event$|(notice_event|dead_letter_event|alert_event|swale_health_alert_event|command_event|command_report_event)$)'')'
              from:
                description: Another resource whose results to read, as Kind/name. Use this or `quantity`.
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: name a resource that gives results, like WindowedAverage/house
                  rule: self.matches('^(SensorCheck|WindowedAverage|WindowedStatistic|Schedule|Formula|Controller|Forecast)/[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$') && !self.matches('/.{64}')
              groupBy:
                description: |-
                  It can only be the source's grouping. To forecast a whole group, read a window that groups by `Group`. By
                  default as the source.
                enum:
                - All
                - Group
                - Node
                - null
                nullable: true
                type: string
              quantity:
                description: The quantity to read, which a Splitter must give. Use this or `from`.
                maxLength: 40
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: use a-z, 0-9 and _, starting with a letter
                  rule: self.matches('^[a-z][a-z0-9_]*$')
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
            - ahead
            type: object
            x-kubernetes-validations:
            - message: needs either `quantity` or `from`, and not both
              rule: has(self.quantity) != has(self.from)
            - message: ahead is from 1m to 168h
              rule: duration(self.ahead) >= duration('1m') && duration(self.ahead) <= duration('168h')
            - message: confidence is from 0.5 to 0.99
              rule: '!has(self.confidence) || self.confidence >= 0.5 && self.confidence <= 0.99'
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
        title: Forecast
        type: object
        x-kubernetes-validations:
        - message: a name has up to 63 characters
          rule: size(self.metadata.name) <= 63
        - message: 'spec.from: a resource can''t read itself'
          rule: '!has(self.spec.from) || self.spec.from != ''Forecast/'' + self.metadata.name'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.runtime.replicas
        statusReplicasPath: .status.replicas
      status: {}
