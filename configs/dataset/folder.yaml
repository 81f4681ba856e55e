# Your own images in data_dir, a folder per class.
_target_: seqdraw.data.readers.read_folder
name: folder
num_classes: null
# Folders of class folders, or text files that list images, from data_dir. What is null is worked out.
train: null
val: null # none leaves a val/ beside test/ out
test: null # none trains a final model, with no test
layout: auto  # or `classes`, if no folder is a split
encoding: null # of the lists, if they are not UTF-8, such as cp1252
