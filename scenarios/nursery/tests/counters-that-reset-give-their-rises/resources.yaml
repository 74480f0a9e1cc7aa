apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: rain, unit: mm}
    - {name: water, unit: L}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [rain, water]
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: daily-rain}
spec:
  quantity: rain
  statistic: Increase
  window: {days: 1, timeZone: Europe/Amsterdam}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: rain-day}
spec:
  quantity: rain
  statistic: Increase
  window: {days: 1, startsAt: "09:00", closed: End}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: water-use}
spec:
  quantity: water
  statistic: Increase
  window: {days: 1, timeZone: Europe/Amsterdam}
