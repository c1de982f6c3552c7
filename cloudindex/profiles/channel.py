"""A channel: one way from pixels to a combined profile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import Cloud, Extractor
from cloudindex.models.model import Model
from cloudindex.networks.network import Network
from cloudindex.profiles.combining import Combiner, Direct

Models: TypeAlias = Mapping[str, Array]  # an image's model in each channel, by the channel's name


@dataclass(frozen=True)
class Channel:
    """An extractor, a model of its clouds, and a way to combine that model's dissimilarities.

    Channels with the same name and version store the same model for an image, so one index can take
    it from another. Raise the version when an image would get another model.
    """

    name: str
    version: int
    extractor: Extractor  # With a `network`, it also takes `weights=`, the folder to read that from.
    area: float  # how many pixels the extractor can use
    model: Model
    combiner: Combiner
    weight: float = 1.0  # in the joined profile, before the fit adjusts it
    zoom: Callable[[Pixels, Sequence[float]], list[Cloud]] | None = None  # the extractor at smaller scales
    network: Network | None = None

    @property
    def learns(self) -> bool:
        """Whether its profiles depend on a fit, with prototypes."""
        return not isinstance(self.combiner, Direct)
