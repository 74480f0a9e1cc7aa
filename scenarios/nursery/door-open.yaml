apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: door-open}
spec:
  quantity: door
  above: 0.5
  for: 5m
  hold: 24h
