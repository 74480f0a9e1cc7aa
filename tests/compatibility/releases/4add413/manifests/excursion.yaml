# A plant's tag becomes an asset's temperature, whose five-second maximum is held against 25.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: excursion
spec:
  quantities:
    - {name: asset_temperature, unit: celsius}
  tags:
    - {tag: device0.my.measure.temperature, quantity: asset_temperature, nodeId: MY}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: excursion
spec:
  quantities: [asset_temperature]
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: excursion
spec:
  quantity: asset_temperature
  statistic: Max
  window: {size: 5s}
  emit: OnReading
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: excursion
spec:
  from: WindowedStatistic/excursion
  above: 25
  notify: Always
  copyTo: excursion
