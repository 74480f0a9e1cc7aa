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
metadata: {name: mean-temperature}
spec:
  quantity: temperature
  statistic: TimeMean
  hold: 30m
  minimumCoverage: 0.95
  window: {days: 1, timeZone: Europe/Amsterdam}
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: mean-humidity}
spec:
  quantity: humidity
  statistic: TimeMean
  hold: 30m
  minimumCoverage: 0.95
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
  minimumCoverage: 0.95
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
    allT: {from: WindowedStatistic/mean-temperature}   # Unused, but a day with a gap lacks these two, and so has no result
    allRH: {from: WindowedStatistic/mean-humidity}
  timeZone: Europe/Amsterdam
  constants:
    latitude: {"*": 50.8}   # degrees north
    z: {"*": 100}           # metres above the sea
  let:
    T: (hi + lo) / 2                                                        # 9: mean temperature
    P: 101.3 * pow((293 - 0.0065 * z) / 293, 5.26)                          # 7: air pressure
    gamma: 0.000665 * P                                                     # 8: psychrometric constant
    eHi: 0.6108 * exp(17.27 * hi / (hi + 237.3))                            # 11: saturation vapour pressure
    eLo: 0.6108 * exp(17.27 * lo / (lo + 237.3))                            # 11
    es: (eHi + eLo) / 2                                                     # 12: its mean
    Delta: 4098 * 0.6108 * exp(17.27 * T / (T + 237.3)) / pow(T + 237.3, 2) # 13: its slope
    ea: (eLo * wet / 100 + eHi * dry / 100) / 2                             # 17: actual vapour pressure
    J: dayOfYear - 1
    phi: pi / 180 * latitude                                                # 22
    dr: 1 + 0.033 * cos(2 * pi / 365 * J)                                   # 23: inverse distance to the sun
    delta: 0.409 * sin(2 * pi / 365 * J - 1.39)                             # 24: solar declination
    ws: acos(-tan(phi) * tan(delta))                                        # 25: sunset hour angle
    angles: ws * sin(phi) * sin(delta) + cos(phi) * cos(delta) * sin(ws)
    Ra: 24 * 60 / pi * 0.0820 * dr * angles                                 # 21: radiation above the atmosphere
    Rso: (0.75 + 2e-5 * z) * Ra                                             # 37: under a clear sky
    Rns: (1 - 0.23) * sun                                                   # 38: net shortwave
    emitted: 4.903e-9 * (pow(hi + 273.16, 4) + pow(lo + 273.16, 4)) / 2
    clearness: 1.35 * clamp(sun / Rso, 0.3, 1) - 0.35
    Rnl: emitted * (0.34 - 0.14 * sqrt(ea)) * clearness                     # 39: net longwave
    Rn: Rns - Rnl                                                           # 40: net radiation
  expression: (0.408 * Delta * Rn + gamma * 900 / (T + 273) * u * (es - ea)) / (Delta + gamma * (1 + 0.34 * u))  # 6
---
# FAO-56 gives 3.88 mm in its example 18, for Brussels on 6 July.
apiVersion: swale.dev/v1alpha1
kind: Formula
metadata: {name: rounded}
spec:
  name: et0_rounded
  inputs: {et0: {from: Formula/evapotranspiration}}
  expression: round(et0 * 1000) / 1000
