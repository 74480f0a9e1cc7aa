apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: greenhouse}
spec:
  quantities: [{name: temperature, unit: celsius}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: greenhouse}
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Inventory
metadata: {name: house-1}
spec:
  group: house-1
  nodes:
    - id: bench-2
      label: South bench
      devices: [{id: "0x00158d01", until: "2026-06-01T00:10:00Z"}, {id: "0x00158d02", from: "2026-06-01T00:10:00Z"}]
    - {id: bench-9, retired: "2026-06-01T00:15:00Z"}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: frost}
spec: {quantity: temperature, below: 2}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata: {name: house}
spec: {quantity: temperature, groupBy: Group, window: {size: 15m}}
