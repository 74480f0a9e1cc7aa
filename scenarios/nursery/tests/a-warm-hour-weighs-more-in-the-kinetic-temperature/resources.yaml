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
kind: WindowedStatistic
metadata: {name: arrhenius}
spec:
  quantity: temperature
  statistic: TimeMean
  of: exp(-10000 / (value + 273.15))
  hold: 30m
  window: {days: 1, timeZone: Europe/Amsterdam}
  where: {groups: [cold-store]}
---
apiVersion: swale.dev/v1alpha1
kind: Formula
metadata: {name: kinetic-temperature}
spec:
  name: mkt
  unit: celsius
  inputs: {rate: {from: WindowedStatistic/arrhenius}}
  expression: -10000 / ln(rate) - 273.15
