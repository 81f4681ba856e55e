"""A finished run's network, ready to use."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from seqdraw.data.phrases import percent
from seqdraw.data.preprocessing import Preprocessing
from seqdraw.errors import UserError, check_number
from seqdraw.inference.gallery import Match, gallery_blocks, nearest_images
from seqdraw.metrics import conformal
from seqdraw.metrics.noisy_lists import MOST_NOISE, Validation


class TrainedModel(nn.Module):
    """Maps a batch of preprocessed images to logits, or to unit embeddings if `classes` is None."""

    def __init__(
        self,
        network: nn.Module,
        description: dict[str, Any],
        label_scores: Tensor | str = "",
        validation: Validation | str = "",
        unvalidated: float = 0.0,
    ) -> None:
        """`label_scores` and `validation` describe the run's validation images, or say why they are missing.

        `unvalidated` is the share of the images whose class has no validation image.
        """
        super().__init__()
        self.network = network
        self.classes: list[str] | None = description["classes"]
        self.temperature: float | None = description["temperature"]
        self.preprocess = Preprocessing(**description["preprocessing"])
        self._label_scores, self._validation = label_scores, validation
        self._unvalidated = unvalidated

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)

    def probabilities(self, images: Tensor) -> Tensor:
        """At the temperature of the loss that it was trained with."""
        return self._tempered(images).softmax(1)

    @torch.no_grad()
    def short_lists(self, images: Tensor, coverage: float = 0.95, label_noise: float | str = 0) -> list[list[str]]:
        """For each image, the fewest classes that hold the true one that often, the likeliest first.

        `label_noise` is the share of validation labels that are random, or "auto". The coverage is then an estimate.
        """
        threshold, names = self.threshold(coverage, label_noise), self.classes or []
        scores = self._tempered(images).cpu().double().log_softmax(1)
        return [[names[number] for number in row] for row in conformal.short_lists(scores, threshold)]

    def threshold(self, coverage: float, label_noise: float | str = 0) -> float:
        """The log-probability that a class needs to be in a short list."""
        if not self.classes:
            raise UserError("Short lists are for a classifier, and this run is an embedder. Search a gallery with it.")
        needed = conformal.images_needed(coverage)
        if isinstance(self._label_scores, str):
            raise UserError(f"A coverage of {coverage} needs {needed:,} validation images. {self._label_scores}")
        share = self.noise_share(label_noise)
        coverage = conformal.among_validated(coverage, self._unvalidated, len(self._label_scores))
        if not share:
            return conformal.conformal_threshold(self._label_scores, coverage)
        return self.validation().threshold(coverage, share)

    def noise_share(self, label_noise: float | str) -> float:
        if label_noise == "auto":
            return self.validation().estimated_share()
        check_number("label_noise", label_noise, 0, MOST_NOISE)
        most = self.validation().largest_share() if label_noise else 0
        if float(label_noise) > most:
            raise UserError(
                f"At most {percent(most)} of the validation labels look random, so a share of {label_noise} would "
                "cover far less than was asked. Near misses do not count: give a lower share, or auto."
            )
        return float(label_noise)

    def validation(self) -> Validation:
        if isinstance(self._validation, str):
            raise UserError(f"Correcting for wrong labels needs the validation images' lists. {self._validation}")
        return self._validation

    @torch.no_grad()
    def search(self, images: Tensor, gallery: str | Path, top: int = 5) -> list[list[Match]]:
        """For each image, the nearest in a folder, or in the `.npz` that `predict.py` wrote, the nearest first."""
        return nearest_images(self(images).cpu(), gallery_blocks(self, Path(gallery)), top)

    def digest(self) -> str:
        """Equal for two models only if they make the same of an image."""
        unused = () if self.preprocess.on_ground else ("on_ground", "levels")
        preprocessing = {key: value for key, value in vars(self.preprocess).items() if key not in unused}
        digest = hashlib.sha256(json.dumps(preprocessing, sort_keys=True).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
        return digest.hexdigest()[:16]

    def _tempered(self, images: Tensor) -> Tensor:
        return self(images).float() / (self.temperature or 1)
