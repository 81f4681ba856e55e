# Your own images, with a row for each in a CSV file. What is null is worked out; docs/data.md has each key.
_target_: seqdraw.data.readers.read_table
name: table
num_classes: null
file: labels.csv
images: null
path_column: null
label_column: null
split_column: null
train: null
val: null
test: null
group_column: null
spellings: refuse
skip_unlabelled: false
unlabelled: null
encoding: null # of the table and the lists, if they are not UTF-8, such as cp1252
