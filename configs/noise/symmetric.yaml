# A uniform label from all classes, possibly the true one.
kind: symmetric
rate: 0.5
