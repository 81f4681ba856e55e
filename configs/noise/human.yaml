# CIFAR-100N (Wei et al., 2022), under CC BY-NC 4.0. Get the file from github.com/UCSC-REAL/cifar-10-100n.
_target_: seqdraw.data.noise.human
kind: human
file: CIFAR-100_human.pt # in the working folder, or in data_dir
