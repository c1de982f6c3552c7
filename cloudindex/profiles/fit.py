"""One generation's prototypes and scalings: all that turns stored models into profiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from cloudindex.arrays import Array, Pixels
from cloudindex.clouds.cloud import Cloud, Extractor
from cloudindex.models.model import Batch, Model
from cloudindex.profiles.combining import Combiner, join, joining_weights
from cloudindex.threads import map_chunks

SCALING_SAMPLE = 512

Models: TypeAlias = Sequence[Array]  # an image's description in each channel


@dataclass(frozen=True)
class Channel:
    """One way from pixels to a combined profile. A preset joins the profiles of its channels."""

    extractor: Extractor
    area: float  # how many pixels the extractor can use
    model: Model
    combiner: Combiner
    weight: float = 1.0
    zoom: Callable[[Pixels, float], Cloud] | None = None  # the extractor at a scale, for regions


@dataclass(frozen=True, eq=False)
class ChannelFit:
    channel: Channel
    scaling: Array
    prototypes: Batch
    typical: float  # the mean dissimilarity among the prototypes
    combining: dict[str, Array]
    width: int  # of the combined profile

    @cached_property
    def _compare(self) -> Callable[[Batch], Array]:
        return self.channel.model.against(self.prototypes)

    def profiles(self, descriptions: Batch) -> Array:
        queries = self.channel.model.as_queries(descriptions, self.scaling)
        return self.channel.combiner.combine(self._compare(queries), self.combining).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Fit:
    prototype_ids: list[str]
    channels: list[ChannelFit]
    weights: list[float]  # of the channels in the joined profile

    @classmethod
    def learn(
        cls, channels: Sequence[Channel], ids: list[str], sample: Sequence[Models]
    ) -> tuple["Fit", Array]:
        """Fit to a sample that starts with the prototypes `ids`. Also gives the sample's profiles."""
        learnt = [
            _learn(each, len(ids), [models[at] for models in sample]) for at, each in enumerate(channels)
        ]
        fits, profiles = zip(*learnt, strict=True)
        weights = joining_weights(profiles, [channel.weight for channel in channels])
        return cls(ids, list(fits), weights), join(profiles, weights)

    @classmethod
    def load(cls, channels: Sequence[Channel], saved: dict[str, Any]) -> "Fit":
        parts = zip(channels, saved["channels"], strict=True)
        return cls(
            saved["prototype_ids"], [ChannelFit(channel, *part) for channel, part in parts], saved["weights"]
        )

    def save(self) -> dict[str, Any]:
        parts = [
            (each.scaling, each.prototypes, each.typical, each.combining, each.width)
            for each in self.channels
        ]
        return {"prototype_ids": self.prototype_ids, "channels": parts, "weights": self.weights}

    @property
    def stores_references(self) -> bool:
        return any(each.channel.model.stores_references for each in self.channels)

    def profiles(self, images: Sequence[Models]) -> Array:
        parts = [each.profiles([models[at] for models in images]) for at, each in enumerate(self.channels)]
        return join(parts, self.weights)

    def queries(self, images: Sequence[Models]) -> list[Batch]:
        """For each channel, the images in the role of queries."""
        return [
            each.channel.model.as_queries([models[at] for models in images], each.scaling)
            for at, each in enumerate(self.channels)
        ]

    def references(self, images: Sequence[Models]) -> list[Models]:
        """For each image, its role as a reference in each channel."""
        batches = [
            each.channel.model.as_references([models[at] for models in images], each.scaling)
            for at, each in enumerate(self.channels)
        ]
        return list(zip(*batches, strict=True))

    def dissimilarities(self, queries: list[Batch], references: Sequence[Models]) -> Array:
        """The models' own dissimilarities. Further channels are brought to the scale of the first."""
        parts = [
            each.channel.model.against([models[at] for models in references])(queries[at])
            * (self.channels[0].typical / each.typical)
            for at, each in enumerate(self.channels)
        ]
        return np.average(parts, axis=0, weights=np.square(self.weights))

    def span(self, channel: int) -> tuple[slice, float]:
        """Where a channel's profile lies in the joined one, and the factor that it has there."""
        widths = [each.width for each in self.channels]
        start = sum(widths[:channel])
        return slice(start, start + widths[channel]), self.weights[channel]


def sample_size(channels: Sequence[Channel], prototypes: int) -> int:
    return max(prototypes, SCALING_SAMPLE, *(channel.combiner.sample_size for channel in channels))


def _learn(channel: Channel, count: int, descriptions: list[Array]) -> tuple[ChannelFit, Array]:
    model = channel.model
    scaling = model.scaling(descriptions[:SCALING_SAMPLE])
    prototypes = map_chunks(partial(model.as_references, scaling=scaling), descriptions[:count])
    compare = model.against(prototypes)
    profiles = np.array(map_chunks(lambda chunk: compare(model.as_queries(chunk, scaling)), descriptions))
    combining = channel.combiner.fit(profiles)
    combined = channel.combiner.combine(profiles, combining).astype(np.float32)
    typical = float(profiles[:count].mean()) or 1.0
    return ChannelFit(channel, scaling, prototypes, typical, combining, combined.shape[1]), combined
