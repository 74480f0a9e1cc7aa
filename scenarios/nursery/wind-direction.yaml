apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: wind-direction}
spec:
  quantity: wind_direction
  statistic: CircularMean
  window: {size: 10m}
