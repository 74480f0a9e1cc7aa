# An alert for each sensor that has been silent for ten minutes.
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata:
  name: silent-sensor
spec:
  quantity: temperature
  silentFor: 10m
