# Berrada et al., 2018.
_target_: seqdraw.losses.SmoothTopKSVMLoss
name: svm
k: 5
tau: ${oc.select:tuned.svm.tau,1.0}
alpha: 1.0
temperature: 1.0
q: 0.0
label_smoothing: 0.0
weight: null # or a weight for each class
