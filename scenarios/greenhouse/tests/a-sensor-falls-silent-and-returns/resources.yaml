apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: site
spec:
  quantities: [{name: temperature}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: site
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata:
  name: silent
spec:
  quantity: temperature
  silentFor: 10m
