"""A sampler as a subclass of pytorch-metric-learning's miner, for code that checks the type."""

from pytorch_metric_learning.miners import BaseMiner
from torch import Tensor, nn


class SamplerMiner(BaseMiner):
    def __init__(self, sampler: nn.Module) -> None:
        super().__init__()
        self.sampler = sampler

    def mine(self, embeddings: Tensor, labels: Tensor, ref_emb: Tensor, ref_labels: Tensor) -> tuple[Tensor, ...]:
        return self.sampler(embeddings, labels, ref_emb, ref_labels)
