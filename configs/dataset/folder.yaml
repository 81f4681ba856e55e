# Your own images in data_dir, a folder per class.
_target_: seqdraw.data.readers.read_folder
name: folder
num_classes: null
