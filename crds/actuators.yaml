# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: actuators.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Actuator
    plural: actuators
    shortNames:
    - act
    singular: actuator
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
        description: Turns a rule's alerts, or a stream of results, into commands for a device.
        properties:
          spec:
            description: Which device follows which rule.
            properties:
              command:
                description: The command for a device that follows results, as a template of `value`, `unit` and `nodeGroupId`.
                maxLength: 1024
                minLength: 1
                nullable: true
                type: string
              confirmWithin:
                description: |-
                  The alert `Unconfirmed` fires if the device hasn't reported the commanded state after this long. By default 30s
                  with `mqtt.stateTopic`, and otherwise no check.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
              copyTo:
                description: A topic of your naming that also gets the commands.
                maxLength: 200
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: use letters, digits, `.`, `_` and `-`, starting with a letter or digit
                  rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                - message: is named like Swale's own topics; choose another name
                  rule: '!self.replace(''.'', ''_'').matches(''^(sensor_telemetry_|windowed_|swale_|(sensor_check|schedule|formula|controller|forecast|threshold|pattern|anomaly_detector|actuator)_(.*_)?event$|(notice_event|dead_letter_event|alert_event|swale_health_alert_event|command_event|command_report_event)$)'')'
              cycle:
                description: |-
                  Turns results that are a percentage into pulses: the device gets `onFiring` for that share of each cycle of this
                  length.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole seconds, from 1s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000000 == 0
              deadband:
                description: '`command` changes only once the value has moved by this much from the one last sent. By default 0.'
                format: double
                minimum: 0.0
                nullable: true
                type: number
              device:
                description: The device's name, of letters, digits, `.`, `_` and `-`. Each group that the rule covers has one such device.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: use up to 63 letters, digits, `.`, `_` and `-`
                  rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
              from:
                description: 'What the device follows, as Kind/name: a rule, or a resource that computes results.'
                maxLength: 100
                type: string
                x-kubernetes-validations:
                - message: name a rule or a resource that computes results, like Threshold/too-hot
                  rule: self.matches('^(WindowedAverage|WindowedStatistic|Schedule|Formula|Controller|Forecast|Threshold|Pattern|AnomalyDetector)/[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$') && !self.matches('/.{64}')
              group:
                description: The device's group. It is needed, and allowed, only if the source groups by `All`.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
              maxAge:
                description: |-
                  An alert about readings that are older than this moves no device. By default the source's delay plus 1m, or plus
                  `onSilence.after` if that is shorter.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
              maxOn:
                description: |-
                  After this long active, the device gets `onResolved` until the rule has resolved and fired again. By default no
                  limit.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
              minInterval:
                description: The least time from one change of command to the next. By default 0s.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
              mqtt:
                description: The MQTT topics and the payload of a device that has its own, such as a Tasmota relay.
                nullable: true
                properties:
                  body:
                    description: |-
                      A template of the payload, in which `ttl` is the seconds for which the command holds. By default `{{ command
                      }}`.
                    maxLength: 8192
                    nullable: true
                    type: string
                  query:
                    description: A message that follows each command, for a device that reports only when its state changes or when it is asked.
                    nullable: true
                    properties:
                      body:
                        description: The payload, which is sent as it is. By default an empty one.
                        maxLength: 1024
                        nullable: true
                        type: string
                      topic:
                        description: Where that message goes, as a template of `nodeGroupId` and `device`.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - topic
                    type: object
                  state:
                    description: |-
                      A template that gives the state, from a report's JSON fields or from its text, `payload`. By default the field
                      `state`, or the text.
                    maxLength: 1024
                    nullable: true
                    type: string
                  stateTopic:
                    description: The topic on which the device reports its state, as a template.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                  topic:
                    description: The topic for commands, as a template such as `cmnd/{{ nodeGroupId }}-valve/POWER`. They are never retained.
                    maxLength: 1024
                    minLength: 1
                    type: string
                required:
                - topic
                type: object
              onFiring:
                description: The command while the rule fires. Put `on` and `off` in quotes, or kubectl reads them as booleans.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
              onResolved:
                description: The command while the rule doesn't fire. Make it the device's safe state.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
              onSilence:
                description: |-
                  What to do when the sensors fall silent. By default `onResolved`, once they are unheard for longer than is normal
                  for them.
                nullable: true
                properties:
                  after:
                    description: A node, or a group's result, counts as silent once it has had no value for this long.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
                  command:
                    description: The command once all of the group is silent. The alert `Silence` fires too.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                required:
                - after
                - command
                type: object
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
              ttl:
                description: |-
                  A command expires after this long, from 2s to 24h. While it holds, Swale renews it at half that time. By default
                  10m, or less for a device that is on for short times.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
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
            - device
            - from
            type: object
            x-kubernetes-validations:
            - message: use a ttl of 2s to 24h
              rule: '!has(self.ttl) || duration(self.ttl) >= duration(''2s'') && duration(self.ttl) <= duration(''24h'')'
            - message: behind a rule, give `onFiring` and `onResolved`, and no `command`, `deadband` or `cycle`
              rule: '!self.from.matches(''^(Threshold|Pattern|AnomalyDetector)/'') || has(self.onFiring) && has(self.onResolved) && !has(self.command) && !has(self.deadband) && !has(self.cycle)'
            - message: behind results, give `command` and `onSilence`, and no `onFiring`, `onResolved` or `maxOn`; or for a relay give `cycle`
              rule: self.from.matches('^(Threshold|Pattern|AnomalyDetector)/') || has(self.cycle) || has(self.command) && has(self.onSilence) && !has(self.onFiring) && !has(self.onResolved) && !has(self.maxOn)
            - message: with `cycle`, give `onFiring` and `onResolved`, and no `command` or `deadband`
              rule: self.from.matches('^(Threshold|Pattern|AnomalyDetector)/') || !has(self.cycle) || has(self.onFiring) && has(self.onResolved) && !has(self.command) && !has(self.deadband)
            - message: a cycle has a pulse and a pause, so use at least twice minInterval
              rule: '!has(self.cycle) || !has(self.minInterval) || duration(self.cycle) >= duration(self.minInterval) + duration(self.minInterval)'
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
        title: Actuator
        type: object
        x-kubernetes-validations:
        - message: a name has up to 63 characters
          rule: size(self.metadata.name) <= 63
        - message: 'spec.from: a resource can''t read itself'
          rule: '!has(self.spec.from) || self.spec.from != ''Actuator/'' + self.metadata.name'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.runtime.replicas
        statusReplicasPath: .status.replicas
      status: {}
