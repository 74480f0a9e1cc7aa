# A worker's stress, as the mean of the last ten LF/HF ratios of heart-rate variability, one a minute.
# The radio loses some, so the alert comes when the true mean may be past the limit.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: fatigue
spec:
  quantities: [{name: lf_hf_ratio}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: fatigue
spec:
  quantities: [lf_hf_ratio]
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: stress
spec:
  quantity: lf_hf_ratio
  statistic: Mean
  window: {size: 10m, sliding: true}
  errorBounds: {model: stress, confidence: 0.95}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: take-a-break
spec:
  from: WindowedStatistic/stress
  above: 4
  hysteresis: 0.5
  when: Possibly
---
apiVersion: swale.dev/v1alpha1
kind: ErrorModel
metadata:
  name: "stress"
spec:
  microserviceId: w_mean_lf_hf_ratio_600_600_1_3cae38ea
  expectedReadings: 10
  tree:
    - {"feature":"MissingShare","atMost":0.04999999999999999,"otherwise":2}
    - {"errors":[0.0,0.0,0.0,0.0,0.0,0.0,0.0]}
    - {"feature":"MissingShare","atMost":0.35000000000000003,"otherwise":38}
    - {"feature":"MissingShare","atMost":0.14999999999999997,"otherwise":19}
    - {"feature":"Variance","atMost":0.18633194444444443,"otherwise":14}
    - {"feature":"Variance","atMost":0.08389305555555554,"otherwise":7}
    - {"errors":[0.023336,0.036337,0.045893,0.064673,0.076563,0.093676,0.099566]}
    - {"feature":"Variance","atMost":0.13221944444444442,"otherwise":11}
    - {"feature":"Variance","atMost":0.11070694444444446,"otherwise":10}
    - {"errors":[0.024114,0.039671,0.047005,0.06834,0.10312,0.12146,0.1399]}
    - {"errors":[0.031781,0.044893,0.050561,0.069229,0.078563,0.095676,0.1069]}
    - {"feature":"Variance","atMost":0.1547888888888888,"otherwise":13}
    - {"errors":[0.030225,0.038782,0.044449,0.065229,0.076674,0.098454,0.099454]}
    - {"errors":[0.028336,0.04756,0.06834,0.086898,0.089787,0.12068,0.12946]}
    - {"feature":"Variance","atMost":0.3882402777777779,"otherwise":18}
    - {"feature":"RecentDeviation","atMost":0.4077590598136762,"otherwise":17}
    - {"errors":[0.02867,0.053228,0.067229,0.087898,0.10457,0.1169,0.1279]}
    - {"errors":[0.03167,0.047116,0.06434,0.089565,0.10734,0.1269,0.14157]}
    - {"errors":[0.03956,0.05645,0.070674,0.10268,0.11823,0.12601,0.12746]}
    - {"feature":"RecentDeviation","atMost":0.3768747027835805,"otherwise":27}
    - {"feature":"MissingShare","atMost":0.25,"otherwise":24}
    - {"feature":"Variance","atMost":0.12282678571428571,"otherwise":23}
    - {"errors":[0.038504,0.055006,0.066757,0.090009,0.16002,0.17902,0.19377]}
    - {"errors":[0.054255,0.075758,0.09601,0.12976,0.14076,0.23602,0.29478]}
    - {"feature":"RecentDeviation","atMost":0.32690396938600086,"otherwise":26}
    - {"errors":[0.048862,0.080579,0.10887,0.13001,0.15802,0.20302,0.22574]}
    - {"errors":[0.054863,0.088009,0.10715,0.16802,0.24102,0.29674,0.36647]}
    - {"feature":"RecentDeviation","atMost":0.5464968068107328,"otherwise":37}
    - {"feature":"MissingShare","atMost":0.25,"otherwise":34}
    - {"feature":"RecentDeviation","atMost":0.45388938159689984,"otherwise":33}
    - {"feature":"Variance","atMost":0.14699910714285708,"otherwise":32}
    - {"errors":[0.036254,0.057506,0.075258,0.09851,0.11001,0.13126,0.14726]}
    - {"errors":[0.050755,0.076008,0.10001,0.13126,0.16727,0.17377,0.18277]}
    - {"errors":[0.050255,0.081758,0.10651,0.12926,0.17752,0.20252,0.21052]}
    - {"feature":"Variance","atMost":0.1826619047619048,"otherwise":36}
    - {"errors":[0.052577,0.077436,0.091866,0.11215,0.12173,0.22245,0.26074]}
    - {"errors":[0.058434,0.10044,0.1303,0.19431,0.24345,0.30189,0.31603]}
    - {"errors":[0.070507,0.11087,0.13401,0.17552,0.20902,0.28117,0.30553]}
    - {"feature":"MissingShare","atMost":0.6499999999999999,"otherwise":52}
    - {"feature":"RecentDeviation","atMost":0.5113552333344538,"otherwise":51}
    - {"feature":"MissingShare","atMost":0.55,"otherwise":50}
    - {"feature":"Variance","atMost":0.26727500000000004,"otherwise":49}
    - {"feature":"MissingShare","atMost":0.45,"otherwise":46}
    - {"feature":"Variance","atMost":0.1288766666666667,"otherwise":45}
    - {"errors":[0.078008,0.11101,0.13501,0.17802,0.22336,0.25236,0.30603]}
    - {"errors":[0.065007,0.11334,0.13535,0.18869,0.25669,0.31136,0.31937]}
    - {"feature":"Variance","atMost":0.09131,"otherwise":48}
    - {"errors":[0.089009,0.13001,0.15502,0.23602,0.28003,0.35404,0.42104]}
    - {"errors":[0.080008,0.12801,0.16202,0.23102,0.29603,0.37304,0.39704]}
    - {"errors":[0.084008,0.13568,0.17602,0.20702,0.24202,0.28936,0.31803]}
    - {"errors":[0.12401,0.17152,0.20952,0.30953,0.35804,0.41404,0.44504]}
    - {"errors":[0.097676,0.15568,0.20402,0.2897,0.33703,0.40371,0.47405]}
    - {"feature":"RecentDeviation","atMost":0.41301259329329404,"otherwise":54}
    - {"errors":[0.16235,0.25703,0.35837,0.44004,0.57539,0.6644,0.85709]}
    - {"errors":[0.13535,0.21369,0.27469,0.42304,0.48638,0.69974,0.77908]}
