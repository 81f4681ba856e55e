# Ours, for laptops.
_target_: seqdraw.models.small_cnn
name: small_cnn
width: ${oc.select:tuned.small_cnn.width,32}
weights: null # or a file
imagenet_weights: null
