apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata: {name: sudden-fall}
spec:
  steps:
    - {name: before, quantity: temperature}
    - {name: after, quantity: temperature, condition: value <= before.value - 2}
  within: 10m
