# Opens the roof vent while the majority average of 2B is too hot.
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: too-hot
spec:
  from: WindowedAverage/temperature-majority
  above: 28
  hysteresis: 2
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata:
  name: roof-vent
spec:
  from: Threshold/too-hot
  device: roof-vent
  group: house-1
  onFiring: open
  onResolved: close
  minInterval: 2m
  # A closed house in the sun overheats within minutes, so without an average the vent opens.
  onSilence: {after: 15m, command: open}
