apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: chill-hours}
spec:
  quantity: temperature
  statistic: Integral
  of: value >= 0 && value <= 7.2
  per: 1h
  hold: 30m
  name: chill_hours
  unit: h
  window: {days: 1, timeZone: Europe/Amsterdam, since: "10-01"}
---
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
metadata: {name: degree-days}
spec:
  quantity: temperature
  statistic: Integral
  of: max(value - 10, 0)
  per: 24h
  hold: 30m
  name: degree_days
  unit: °C·d
  window: {days: 1, timeZone: Europe/Amsterdam, since: "2026-03-15"}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: door-open}
spec:
  quantity: door
  above: 0.5
  for: 5m
  hold: 24h
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: coldest}
spec:
  quantity: temperature
  statistic: Min
  window: {days: 1, timeZone: Europe/Amsterdam}
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: warmest}
spec:
  quantity: temperature
  statistic: Max
  window: {days: 1, timeZone: Europe/Amsterdam}
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: driest}
spec:
  quantity: humidity
  statistic: Min
  window: {days: 1, timeZone: Europe/Amsterdam}
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: wettest}
spec:
  quantity: humidity
  statistic: Max
  window: {days: 1, timeZone: Europe/Amsterdam}
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: mean-wind}
spec:
  quantity: wind
  statistic: TimeMean
  hold: 30m
  window: {days: 1, timeZone: Europe/Amsterdam}
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: radiation-sum}
spec:
  quantity: radiation
  statistic: Integral
  of: value / 1000000
  hold: 30m
  minimumCoverage: 0.95
  unit: MJ/m²
  window: {days: 1, timeZone: Europe/Amsterdam}
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: Formula
metadata: {name: evapotranspiration}
spec:
  name: et0
  unit: mm
  inputs:
    lo: {from: WindowedStatistic/coldest}
    hi: {from: WindowedStatistic/warmest}
    dry: {from: WindowedStatistic/driest}
    wet: {from: WindowedStatistic/wettest}
    u: {from: WindowedStatistic/mean-wind}
    sun: {from: WindowedStatistic/radiation-sum}
  timeZone: Europe/Amsterdam
  constants:
    lat: {"*": 0.8866}      # the latitude in radians: 50.8° north
    z: {"*": 100}           # metres above the sea
    gamma: {"*": 0.06658}   # 0.000665 times the mean air pressure in kPa
  expression: |
    (0.408*2503*exp(17.27*(lo+hi)/(lo+hi+474.6))/pow((lo+hi)/2+237.3,2)
     * (0.77*sun - 2.4515e-9*(pow(hi+273.16,4)+pow(lo+273.16,4))
       * (0.34-0.14*sqrt(0.003054*(exp(17.27*lo/(lo+237.3))*wet+exp(17.27*hi/(hi+237.3))*dry)))
       * (1.35*clamp(sun/((0.75+z*2e-5)*37.586*(1+0.033*cos(pi*(dayOfYear-1)/182.5))
         * (acos(-tan(lat)*tan(0.409*sin(pi*(dayOfYear-1)/182.5-1.39)))*sin(lat)*sin(0.409*sin(pi*(dayOfYear-1)/182.5-1.39))
           + cos(lat)*cos(0.409*sin(pi*(dayOfYear-1)/182.5-1.39))*sin(acos(-tan(lat)*tan(0.409*sin(pi*(dayOfYear-1)/182.5-1.39)))))),0.3,1)-0.35))
     + gamma*900/((lo+hi)/2+273)*u*0.003054*(exp(17.27*lo/(lo+237.3))*(100-wet)+exp(17.27*hi/(hi+237.3))*(100-dry)))
    / (2503*exp(17.27*(lo+hi)/(lo+hi+474.6))/pow((lo+hi)/2+237.3,2) + gamma*(1+0.34*u))
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: excursion}
spec:
  quantity: temperature
  above: 8
  below: 2
  severity: Critical
  where: {groups: [cold-store]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: humid-hours}
spec:
  quantity: humidity
  statistic: Integral
  of: value > 85
  per: 1h
  hold: 30m
  name: humid_hours
  unit: h
  window: {days: 1, timeZone: Europe/Amsterdam}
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
---
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata: {name: house-temperature}
spec:
  quantity: temperature
  groupBy: Group
  window: {size: 2m}
  where: {groups: ["house-*"]}
---
apiVersion: swale.dev/v1alpha1
kind: Formula
metadata: {name: vent-position}
spec:
  name: vent_position
  unit: percent
  inputs: {t: {from: WindowedAverage/house-temperature}}
  expression: clamp((t - 22) * 12.5, 0, 100)
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: vent}
spec:
  from: Formula/vent-position
  device: vent
  command: "{{ value | round }}"
  deadband: 10
  onSilence: {after: 10m, command: "20"}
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
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: temperature, unit: celsius}
    - {name: humidity, unit: percent}
    - {name: par, unit: µmol/m²/s}
    - {name: radiation, unit: W/m²}
    - {name: rain, unit: mm}
    - {name: raining}
    - {name: water, unit: L}
    - {name: wind, unit: m/s}
    - {name: wind_direction, unit: degrees}
    - {name: door, states: {open: 1, closed: 0}}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature, humidity, par, radiation, rain, raining, water, wind, wind_direction, door]
---
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata: {name: sudden-fall}
spec:
  steps:
    - {name: before, quantity: temperature}
    - {name: after, quantity: temperature, condition: value <= before.value - 2}
  within: 10m
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: too-cold}
spec:
  inputs: {t: {quantity: temperature}}
  location: {latitude: 52.0, longitude: 4.3}
  constants:
    day: {"*": 18, house-2: 20}
    night: {"*": 12}
  condition: "t < (sunElevation > 0 ? day : night)"
  where: {groups: ["house-*"]}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: ventilate}
spec:
  inputs:
    t: {quantity: temperature}
    wind: {quantity: wind, group: outside, hold: 10m}
    rain: {quantity: raining, group: outside, hold: 24h}
  condition: t > 26 && wind < 8 && rain == 0
  resolveWhen: t < 24 || wind > 10 || rain == 1
  severity: Info
  where: {groups: ["house-*"]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: water-use}
spec:
  quantity: water
  statistic: Increase
  window: {days: 1, timeZone: Europe/Amsterdam}
---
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
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: wind-direction}
spec:
  quantity: wind_direction
  statistic: CircularMean
  window: {size: 10m}
