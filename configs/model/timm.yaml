# Any timm model: model=timm model.name=convnext_tiny
_target_: seqdraw.models.timm_model
name: ???
stem: auto # or cifar, imagenet
weights: null # a timm tag, default, or a file
imagenet_weights: default # for recipes that start pretrained
