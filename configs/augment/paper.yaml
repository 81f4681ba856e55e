# Both papers. Files get a random resized crop and a flip; images in an array a padded crop, a flip and a rotation.
name: paper
crop_and_flip: true
image: null # a transform of each uint8 image, after that
batch: null # a transform of (images, labels), for classification
