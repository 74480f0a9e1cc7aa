apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: temperature, unit: celsius}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata: {name: sudden-fall}
spec:
  steps:
    - {name: before, quantity: temperature}
    - {name: after, quantity: temperature, condition: value <= before.value - 2}
  within: 10m
