apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata: {name: house-temperature}
spec:
  quantity: temperature
  groupBy: Group
  window: {size: 2m}
  where: {groups: ["house-*"]}
---
apiVersion: swale.dev/v1alpha1
kind: Formula
metadata: {name: vent-position}
spec:
  name: vent_position
  unit: percent
  inputs: {t: {from: WindowedAverage/house-temperature}}
  expression: clamp((t - 22) * 12.5, 0, 100)
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: vent}
spec:
  from: Formula/vent-position
  device: vent
  command: "{{ value | round }}"
  deadband: 10
  onSilence: {after: 10m, command: "20"}
