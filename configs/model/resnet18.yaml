# He et al., 2016, from timm. On small images it gets the 3x3 stem without pooling.
_target_: seqdraw.models.timm_model
name: resnet18
stem: auto # or cifar, imagenet
weights: null # a timm tag or a file
imagenet_weights: a1_in1k # for recipes that start pretrained
