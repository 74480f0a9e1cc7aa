# Too hot by the majority average of 2B, and no cooler within 15 minutes: is the vent stuck?
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata:
  name: not-cooling
spec:
  steps:
    - {name: hot, from: WindowedAverage/temperature-majority, condition: value > 28, times: 2}
    - {name: cooler, from: WindowedAverage/temperature-majority, condition: value < hot.value - 1, absent: true}
  within: 15m
  severity: Critical
