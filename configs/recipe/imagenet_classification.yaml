# @package _global_
# Feng et al., Section 5.3. The SVM has Berrada et al.'s tau for ImageNet, with the optimiser of Feng et al.
dataset:
  square_test_resize: true
tuned:
  sgd: {weight_decay: 1.0e-4}
  step: {length: 90, milestones: [30, 60], factor: 0.1}
  svm: {tau: 0.1}
trainer:
  epochs: 90
  batch_size: 256
