"""Networks. A builder takes `outputs` and `image_size` and returns a module with that many outputs.

With 0 outputs it returns the pooled features, as timm does.
"""

from seqdraw.models.backbones import timm_model
from seqdraw.models.embedder import Embedder
from seqdraw.models.small_cnn import small_cnn

__all__ = ["Embedder", "small_cnn", "timm_model"]
