"""Any timm model, with the stem for small images where it applies."""

import difflib
import inspect
from typing import Any

from torch import nn

from seqdraw.errors import UserError, check_choice
from seqdraw.models.weights import is_weights_file, load_weights

_LARGEST_SMALL_IMAGE = 64


def timm_model(name: str, outputs: int, image_size: int, weights: str | None = None, stem: str = "auto") -> nn.Module:
    """`weights` is None, a timm tag such as "a1_in1k", "default" for timm's choice, or a file.

    `stem="cifar"` is a 3x3 convolution with no pooling. "auto" picks it for a ResNet on small images,
    unless timm's pretrained weights need the original.
    """
    import timm  # A second of start-up that other models need not pay.
    from timm.models.resnet import ResNet

    check_choice("model.stem", stem, ("auto", "cifar", "imagenet"))
    name, _, named_tag = name.partition(".")
    file = weights if weights and is_weights_file(weights) else None
    tag = None if file else (named_tag or weights) if weights in (None, "default") else weights
    if not timm.is_model(name):
        close = ", ".join(difflib.get_close_matches(name, timm.list_models())) or "a name from timm.list_models()"
        raise UserError(f"timm has no model {name!r}. Set model.name to {close}.")
    tags = [full.partition(".")[2] for full in timm.list_pretrained(f"{name}.*")]
    if tag and tag not in (["default", *tags] if tags else []):
        raise UserError(f"{name} has no weights {tag!r}. Set model.weights to {', '.join(['null', 'a file', *tags])}.")

    options: dict[str, Any] = {"num_classes": outputs}
    family = inspect.getmodule(timm.models.model_entrypoint(name))
    if getattr(family, "ResNet", None) is ResNet:
        options["zero_init_last"] = False  # He et al. start every batch-norm scale at one.
    if getattr(timm.models.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = image_size
    full_name = name if tag in (None, "default") else f"{name}.{tag}"
    try:
        model: Any = timm.create_model(full_name, pretrained=bool(tag), **options)
    except Exception as error:  # The hub's client has many kinds of error.
        if not tag:
            raise
        raise UserError(
            f"Cannot get the weights {full_name} ({type(error).__name__}). Fetch them where there is internet, "
            "with the same command and fetch=true, or set model.weights to another tag or a file."
        ) from None

    plain_stem = isinstance(model, ResNet) and isinstance(model.conv1, nn.Conv2d)
    if stem == "cifar" and not plain_stem:
        raise UserError(f"model.stem=cifar needs a plain ResNet, not {name}. Use model.stem=auto.")
    if stem == "cifar" or (stem == "auto" and plain_stem and not tag and image_size <= _LARGEST_SMALL_IMAGE):
        model.conv1 = nn.Conv2d(3, model.conv1.out_channels, kernel_size=3, padding=1, bias=False)
        nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out", nonlinearity="relu")
        model.maxpool = nn.Identity()
    if file:
        load_weights(model, file, head=model.pretrained_cfg.get("classifier") or ())
    return model
