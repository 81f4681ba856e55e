# Your own images in data_dir, a folder per class.
_target_: seqdraw.data.readers.read_folder
name: folder
num_classes: null
# Folders of class folders, from data_dir. What is null is worked out.
train: null
test: null
layout: auto  # or `classes`, if no folder is a split
