# Zhang and Sabuncu, 2018: (1 - p^q) / q, p being the label's probability.
_target_: seqdraw.losses.CrossEntropyLoss
name: gce
k: 5
temperature: 1.0
q: 0.7
label_smoothing: 0.0
weight: null # or a weight for each class
