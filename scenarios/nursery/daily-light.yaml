apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: daily-light}
spec:
  quantity: par
  statistic: Integral
  of: value / 1000000
  hold: 30m
  minimumCoverage: 0.95
  name: dli
  unit: mol/m²
  window: {days: 1, timeZone: Europe/Amsterdam}
