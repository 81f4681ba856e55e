# Each label is drawn from its class's row of a matrix, in a text or .npy file.
_target_: seqdraw.data.noise.matrix
kind: matrix
file: ???
