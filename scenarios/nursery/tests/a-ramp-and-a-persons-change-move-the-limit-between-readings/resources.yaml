apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities: [{name: temperature, unit: celsius}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Schedule
metadata: {name: day-and-night}
spec:
  groups: [house-1, house-2]
  unit: celsius
  default: {"*": 12, house-2: 14}
  range: {min: 5, max: 30}
  timeZone: Europe/Amsterdam
  periods: [{from: "06:00", until: "20:00", value: 18, ramp: 30m}]
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: below-set-point}
spec:
  inputs: {t: {quantity: temperature}, wanted: {from: Schedule/day-and-night}}
  condition: t < wanted - 2
  where: {groups: [house-1, house-2]}
