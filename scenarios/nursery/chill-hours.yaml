apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: chill-hours}
spec:
  quantity: temperature
  statistic: Integral
  of: value >= 0 && value <= 7.2
  per: 1h
  hold: 2h
  name: chill_hours
  unit: h
  window: {days: 1, timeZone: Europe/Amsterdam, since: "10-01"}
