apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: radiation-today}
spec:
  quantity: radiation
  statistic: Integral
  of: value / 10000
  hold: 15m
  emit: OnReading
  name: radiation_today
  unit: J/cm²
  window: {days: 1, timeZone: Europe/Amsterdam}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: watering-due}
spec:
  inputs: {sum: {from: WindowedStatistic/radiation-today}}
  location: {latitude: 52.0, longitude: 4.3}
  condition: floor(sum / 100) > floor(previous(sum) / 100) && sunElevation > 0
  notify: Always
  severity: Info
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: valve}
spec:
  from: Threshold/watering-due
  device: valve
  onFiring: "ON"
  onResolved: "OFF"
  maxOn: 4m
  onSilence: {after: 30m, command: "OFF"}
