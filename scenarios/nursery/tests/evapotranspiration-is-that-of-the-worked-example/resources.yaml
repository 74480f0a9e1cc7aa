apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: temperature, unit: celsius}
    - {name: humidity, unit: percent}
    - {name: wind, unit: m/s}
    - {name: radiation, unit: W/m²}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature, humidity, wind, radiation]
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
# FAO-56 gives 3.88 mm in its example 18, for Brussels on 6 July.
apiVersion: swale.dev/v1alpha1
kind: Formula
metadata: {name: rounded}
spec:
  name: et0_rounded
  inputs: {et0: {from: Formula/evapotranspiration}}
  expression: round(et0 * 1000) / 1000
