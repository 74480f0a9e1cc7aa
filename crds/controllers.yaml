# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllers.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Controller
    plural: controllers
    singular: controller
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
        description: Holds a value at a set point, by proportional and integral control.
        properties:
          spec:
            description: Which value to hold, and at what.
            properties:
              action:
                description: |-
                  What more output does to the value: `Raise` it, as a heater does, or `Lower` it, as a vent does. By default
                  Raise.
                enum:
                - Raise
                - Lower
                - null
                nullable: true
                type: string
              band:
                description: The distance from the set point that takes the output from `min` to `max`, in the value's unit.
                format: double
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
                description: Another resource whose results to hold, as Kind/name. Use this or `quantity`.
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: name a resource that gives results, like WindowedAverage/house
                  rule: self.matches('^(SensorCheck|WindowedAverage|WindowedStatistic|Schedule|Formula|Controller|Forecast)/[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$') && !self.matches('/.{64}')
              groupBy:
                description: |-
                  Whether to hold the mean of `All` nodes, the mean of each `Group`, or each `Node`. By default `Node`, or as the
                  source in `from`.
                enum:
                - All
                - Group
                - Node
                - null
                nullable: true
                type: string
              integralTime:
                description: |-
                  In this time a steady error moves the output as far again as it does at once. With `none`, the control is
                  proportional only. By default `none`.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be none, or whole milliseconds above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self == 'none' || self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
              maxAge:
                description: A value that is older than this gives no output. By default the source's delay plus 1m.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
              name:
                description: The name of the output, as a quantity. By default output.
                maxLength: 40
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: use a-z, 0-9 and _, starting with a letter
                  rule: self.matches('^[a-z][a-z0-9_]*$')
              output:
                description: The range of the output.
                nullable: true
                properties:
                  max:
                    description: The highest output. By default 100.
                    format: double
                    nullable: true
                    type: number
                  min:
                    description: The lowest output. By default 0.
                    format: double
                    nullable: true
                    type: number
                  unit:
                    description: The output's unit. By default percent.
                    maxLength: 128
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                type: object
                x-kubernetes-validations:
                - message: min is below max, which by default are 0 and 100
                  rule: self.?min.orValue(0.0) < self.?max.orValue(100.0)
              quantity:
                description: The quantity to hold, which a Splitter must give. Use this or `from`.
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
              setPoint:
                description: What the value should be.
                properties:
                  from:
                    description: |-
                      A Schedule, or another resource whose results are the set point, as Kind/name. They are converted to the value's
                      unit.
                    maxLength: 100
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: name a resource that gives results, like WindowedAverage/house
                      rule: self.matches('^(SensorCheck|WindowedAverage|WindowedStatistic|Schedule|Formula|Controller|Forecast)/[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$') && !self.matches('/.{64}')
                  hold:
                    description: |-
                      For how long at most a result stays the set point. A Schedule needs no `hold`. By default until its source is
                      silent.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
                  otherwise:
                    description: The set point while `from` gives none. Without it there is then no output.
                    format: double
                    nullable: true
                    type: number
                  value:
                    description: A fixed set point. Use this or `from`.
                    format: double
                    nullable: true
                    type: number
                type: object
                x-kubernetes-validations:
                - message: needs either `value` or `from`, and `hold` and `otherwise` go with `from`
                  rule: has(self.value) != has(self.from) && (has(self.from) || !has(self.hold) && !has(self.otherwise))
              severity:
                description: The severity of the health alerts about its sensors, and of its Actuator's alerts. By default Warning.
                enum:
                - Info
                - Warning
                - Critical
                - null
                nullable: true
                type: string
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
            - band
            - setPoint
            type: object
            x-kubernetes-validations:
            - message: needs either `quantity` or `from`, and not both
              rule: has(self.quantity) != has(self.from)
            - message: band is above 0, in the unit of the value that is held
              rule: self.band > 0.0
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
        title: Controller
        type: object
        x-kubernetes-validations:
        - message: a name has up to 63 characters
          rule: size(self.metadata.name) <= 63
        - message: 'spec.from: a resource can''t read itself'
          rule: '!has(self.spec.from) || self.spec.from != ''Controller/'' + self.metadata.name'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.runtime.replicas
        statusReplicasPath: .status.replicas
      status: {}
