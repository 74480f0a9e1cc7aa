# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedules.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Schedule
    plural: schedules
    singular: schedule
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
        description: A value by the time of day, which people may change for a while.
        properties:
          spec:
            description: Which value holds when.
            properties:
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
              default:
                description: 'The value outside all periods: one number, or numbers by group and `*`. By default 0.'
                x-kubernetes-preserve-unknown-fields: true
              groups:
                default: []
                description: The groups that each have a value, named in full. With none, the whole site has one.
                items:
                  maxLength: 128
                  type: string
                  x-kubernetes-validations:
                  - message: must have 1 to 128 bytes
                    rule: self != '' && size(bytes(self)) <= 128
                maxItems: 1000
                type: array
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
                description: What its results call the value. By default `schedule`.
                maxLength: 40
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: use a-z, 0-9 and _, starting with a letter
                  rule: self.matches('^[a-z][a-z0-9_]*$')
              periods:
                default: []
                description: The times at which another value holds. Where several periods overlap, the last in the list counts.
                items:
                  properties:
                    dates:
                      description: The part of each year in which the period begins. It may span the new year. By default all.
                      nullable: true
                      properties:
                        from:
                          description: The first day, like "03-01".
                          maxLength: 5
                          type: string
                          x-kubernetes-validations:
                          - message: write the month and the day, like "03-15"
                            rule: self.matches('^[01][0-9]-[0-3][0-9]$')
                        until:
                          description: The last day, like "05-15".
                          maxLength: 5
                          type: string
                          x-kubernetes-validations:
                          - message: write the month and the day, like "03-15"
                            rule: self.matches('^[01][0-9]-[0-3][0-9]$')
                      required:
                      - from
                      - until
                      type: object
                    days:
                      default: []
                      description: The days of the week on which it begins, of `Mon` to `Sun`. By default all.
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      type: array
                    for:
                      description: How long it lasts, up to 168h. Use this or `until`.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                        rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
                    from:
                      description: |-
                        When it begins: a local time such as "06:00", in quotes, or `sunrise` or `sunset` with an offset of up to 12h,
                        as in `sunset-1h`. A period with no times is the whole day. By default "00:00".
                      maxLength: 48
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write it like "06:00", sunrise or sunset-1h
                        rule: self.matches('^(([01]?[0-9]|2[0-3]):[0-5]?[0-9]|24:00|(sunrise|sunset)([+-][0-9].*)?)$')
                    ramp:
                      description: How long the value takes to get there as the period begins, and back as it ends. Up to 12h.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                        rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
                    until:
                      description: When it ends, written as `from` is, or "24:00". That may be on the next day. Use this or `for`.
                      maxLength: 48
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write it like "06:00", sunrise or sunset-1h
                        rule: self.matches('^(([01]?[0-9]|2[0-3]):[0-5]?[0-9]|24:00|(sunrise|sunset)([+-][0-9].*)?)$')
                    value:
                      description: The value while it lasts.
                      format: double
                      type: number
                  required:
                  - value
                  type: object
                  x-kubernetes-validations:
                  - message: give `until` or `for`, and not both
                    rule: '!has(self.until) || !has(self.__for__)'
                  - message: '`from` needs `until` or `for`; for the rest of the day, give until: "24:00"'
                    rule: '!has(self.from) || has(self.until) || has(self.__for__)'
                maxItems: 100
                type: array
              range:
                description: The values that a person may set for a while. By default any.
                nullable: true
                properties:
                  max:
                    description: The highest value.
                    format: double
                    type: number
                  min:
                    description: The lowest value.
                    format: double
                    type: number
                required:
                - max
                - min
                type: object
                x-kubernetes-validations:
                - message: '`min` must not be above `max`'
                  rule: self.min <= self.max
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
                description: The time zone of the periods' times, days and dates, such as Europe/Athens. By default UTC.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
              unit:
                description: The value's unit.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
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
        title: Schedule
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
