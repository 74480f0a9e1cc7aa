apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: site
spec:
  quantities: [{name: temperature, range: {max: 60}}, {name: humidity}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: site
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: too-hot
spec:
  quantity: temperature
  above: 28
---
apiVersion: swale.dev/v1alpha1
kind: Sink
metadata:
  name: history
spec:
  inputs: [{quantity: temperature}]
  mongodb: {uriFrom: {name: mongodb, key: uri}}
---
apiVersion: swale.dev/v1alpha1
kind: Sink
metadata:
  name: phone
spec:
  inputs: [{from: Threshold/too-hot}]
  where: {groups: [house-1]}
  webhook: {urlFrom: {name: ntfy, key: url}, body: "{{ message }}"}
