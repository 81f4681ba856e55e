"""Any timm model, with the stem for small images where it applies."""

import difflib
import inspect
from typing import Any

from torch import nn

from seqdraw.errors import UserError, check_choice
from seqdraw.models.weights import is_weights_file, load_weights

_LARGEST_SMALL_IMAGE = 64
IMAGENET_STATISTICS = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def timm_model(name: str, outputs: int, image_size: int, weights: str | None = None, stem: str = "auto") -> nn.Module:
    """`weights` is None, a timm tag such as "a1_in1k", "default" for timm's choice, or a file.

    `stem="cifar"` is a 3x3 convolution with no pooling. "auto" picks it for a ResNet on small images,
    unless timm's pretrained weights need the original.
    """
    import timm  # A second of start-up that other models need not pay.
    from timm.models.resnet import ResNet

    check_choice("model.stem", stem, ("auto", "cifar", "imagenet"))
    name, tag = _name_and_tag(name, weights)
    file = weights if weights and is_weights_file(weights) else None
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


def input_statistics(name: str, weights: str | None) -> tuple[list[float], list[float]]:
    """The mean and the deviation that timm's pretrained weights expect. For any others, ImageNet's."""
    name, tag = _name_and_tag(name, weights)
    if tag:
        import timm

        if timm.list_pretrained(f"{name}.{'*' if tag == 'default' else tag}"):
            published = timm.models.get_pretrained_cfg(name if tag == "default" else f"{name}.{tag}")
            if published and len(published.mean) == len(published.std) == 3:
                return list(published.mean), list(published.std)
    return IMAGENET_STATISTICS


def is_downloaded(name: str, weights: str | None) -> bool:
    """Whether a node without internet has these weights."""
    from huggingface_hub import try_to_load_from_cache  # timm's own dependency.

    name, tag = _name_and_tag(name, weights)
    return not tag or isinstance(try_to_load_from_cache(f"timm/{name}.{tag}", "model.safetensors"), str)


def _name_and_tag(name: str, weights: str | None) -> tuple[str, str | None]:
    name, _, named_tag = name.partition(".")
    if weights in (None, "default"):
        return name, named_tag or weights
    return name, None if is_weights_file(weights) else weights
