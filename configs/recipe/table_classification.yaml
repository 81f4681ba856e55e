# @package _global_
# Your own images train alike, whether a table or their folders label them.
defaults:
  - folder_classification
