# Both papers. Files get a random resized crop and a flip; images in an array a padded crop, a flip and a rotation.
name: paper
crop_and_flip: true
padding: 4 # Feng et al., Section 5.2
degrees: 15 # the largest rotation, from there too
image: null # a transform of each uint8 image, after that
batch: null # a transform of (images, labels), for classification
inputs: null # a module that changes each batch of images or features, on the device
