apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: humid-hours}
spec:
  quantity: humidity
  statistic: Integral
  of: value > 85
  per: 1h
  hold: 2h
  name: humid_hours
  unit: h
  window: {days: 1, timeZone: Europe/Amsterdam}
