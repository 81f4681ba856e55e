"""A network for laptops."""

from itertools import pairwise

from torch import nn

from seqdraw.errors import UserError, check_count
from seqdraw.files import is_weights_file
from seqdraw.models.weights import load_weights


def small_cnn(outputs: int, image_size: int = 32, width: int = 32, weights: str | None = None) -> nn.Module:
    """Four convolutions: 15 million multiply-adds for a 32-pixel image at the default width."""
    check_count("model.width", width, maximum=1024)
    if weights and not is_weights_file(weights):
        raise UserError(f"small_cnn has no pretrained weights {weights!r}. Use model.weights=null or a file.")
    layers: list[nn.Module] = []
    for stage, channels in enumerate(pairwise((3, width, 2 * width, 4 * width, 8 * width))):
        layers.append(nn.Conv2d(*channels, kernel_size=3, padding=1, bias=False))
        if stage < 3:  # Pooling first leaves a quarter of the pixels to normalise.
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        layers += [nn.BatchNorm2d(channels[1]), nn.ReLU(inplace=True)]
    head = nn.Linear(8 * width, outputs) if outputs else nn.Identity()
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    if weights:
        load_weights(model, weights, head=str(len(model) - 1))
    vars(model)["capturable"] = True
    return model
