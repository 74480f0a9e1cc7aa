# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: formulas.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Formula
    plural: formulas
    singular: formula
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
        description: A new quantity, computed from the latest values of others.
        properties:
          spec:
            description: What to compute, and from what.
            properties:
              constants:
                additionalProperties:
                  additionalProperties:
                    format: double
                    type: number
                  type: object
                description: Named numbers that may differ by place. Each has values by `group/node`, by `group`, or for `*`.
                maxProperties: 32
                nullable: true
                type: object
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
              expression:
                description: What to compute, such as `t * 1.8 + 32`.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: is empty
                  rule: self != ''
              groupBy:
                description: |-
                  Whether to join the inputs of `All` nodes, of each `Group`, or of each `Node`. By default as the finest input
                  that has no `group`.
                enum:
                - All
                - Group
                - Node
                - null
                nullable: true
                type: string
              inputs:
                additionalProperties:
                  properties:
                    from:
                      description: Another resource whose results to read, as Kind/name. Use this or `quantity`.
                      maxLength: 100
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: name a resource that gives results, like WindowedAverage/house
                        rule: self.matches('^(SensorCheck|WindowedAverage|WindowedStatistic|Schedule|Formula|Controller|Forecast)/[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$') && !self.matches('/.{64}')
                    group:
                      description: Takes the input from this group for every node, whatever `where` says, such as the wind from `outside`.
                      maxLength: 128
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                    hold:
                      description: |-
                        The input's last value stays in force until its next, and for this long at most. By default each result needs a
                        new value.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                        rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
                    node:
                      description: Takes the input from this node of `group`.
                      maxLength: 128
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                    otherwise:
                      description: |-
                        The input's value while none is in force: before its first, after `hold`, or without `hold` once its node is
                        silent.
                      format: double
                      nullable: true
                      type: number
                    quantity:
                      description: The quantity to read, which a Splitter must give. Use this or `from`.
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
                  - message: a node is named within its group; give `group` too
                    rule: '!has(self.node) || has(self.group)'
                description: The expression's variables, each with what it stands for.
                maxProperties: 8
                minProperties: 1
                type: object
              let:
                additionalProperties:
                  type: string
                description: Named steps, each an expression that the others and the expression may use.
                maxProperties: 32
                nullable: true
                type: object
              location:
                description: Where the site is, for the sun's position.
                nullable: true
                properties:
                  latitude:
                    description: In degrees north.
                    format: double
                    maximum: 90.0
                    minimum: -90.0
                    type: number
                  longitude:
                    description: In degrees east.
                    format: double
                    maximum: 180.0
                    minimum: -180.0
                    type: number
                required:
                - latitude
                - longitude
                type: object
              name:
                description: The name of the new quantity.
                maxLength: 40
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
              timeZone:
                description: The time zone of `hour`, `weekday` and `dayOfYear`, such as Europe/Athens. By default UTC.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
              tolerance:
                description: How far apart the timestamps of the inputs without `hold` may lie. By default 0s.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
              unit:
                description: The unit of the new quantity.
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
            - expression
            - inputs
            - name
            type: object
            x-kubernetes-validations:
            - message: a name that an expression uses has letters, digits and _, and starts with no digit
              rule: self.inputs.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]*$'))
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
        title: Formula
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
