"""One generation's prototypes and scalings: all that turns stored models into profiles."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cloudindex.arrays import Array
from cloudindex.models.model import Batch
from cloudindex.profiles.channel import Channel, Models
from cloudindex.profiles.combining import Fitted, join
from cloudindex.profiles.details import details_of
from cloudindex.profiles.learning import learn_combining
from cloudindex.threads import map_chunks

SCALING_SAMPLE = 512  # images that a model may learn its features' scales from. They have settled by then.


class Encoded(NamedTuple):
    """What a fit makes of some images, a row for each."""

    profiles: Array
    details: Array | None = None  # int8: what tells an image from its look-alikes


@dataclass(frozen=True, eq=False)
class ChannelFit:
    """The part of a fit that belongs to one channel."""

    channel: Channel
    scaling: Array  # what the model learnt of the features' scales
    prototypes: Batch  # in the role of references
    typical: float  # the usual dissimilarity between two prototypes
    combining: Fitted
    width: int  # of the combined profile
    weight: float = 1.0  # in the joined profile

    @cached_property
    def _compare(self) -> Callable[[Batch], Array]:
        return self.channel.model.against(self.prototypes)

    def uncombined(self, models: Batch) -> Array:
        """What the combiner is given for some images: their dissimilarities to the prototypes."""
        if not self.channel.learns:
            return np.asarray(models, np.float64)
        return self._compare(self.channel.model.as_queries(models, self.scaling))

    def profiles(self, models: Batch) -> Array:
        """The combined profiles of some images, in this channel alone."""
        return self.channel.combiner.combine(self.uncombined(models), self.combining).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Fit:
    """What was learnt from a sample of the collection. Profiles compare only within one fit."""

    prototype_ids: list[str]
    channels: dict[str, ChannelFit]  # by name, in the order in which their profiles are joined

    @classmethod
    def learn(
        cls, channels: Sequence[Channel], ids: list[str], sample: Sequence[Models]
    ) -> tuple["Fit", Encoded]:
        """Fit to a sample that starts with the prototypes `ids`, and encode that sample."""
        measured = [_measure(each, len(ids), _in_channel(each.name, sample)) for each in channels]
        uncombined = [each.uncombined for each in measured]
        combinings, weights = learn_combining(
            [each.combiner for each in channels], uncombined, [each.weight for each in channels]
        )
        fits = {}
        for channel, own, combining, weight in zip(channels, measured, combinings, weights, strict=True):
            width = channel.combiner.combine(own.uncombined[:1], combining).shape[1]
            fits[channel.name] = ChannelFit(
                channel, own.scaling, own.prototypes, own.typical, combining, width, weight
            )
        fit = cls(ids if any(channel.learns for channel in channels) else [], fits)
        return fit, fit._combined(uncombined)

    @classmethod
    def load(cls, channels: Sequence[Channel], saved: dict[str, Any]) -> "Fit":
        """The fit that `save` gave these values for."""
        fits = {each.name: ChannelFit(each, **saved["channels"][each.name]) for each in channels}
        return cls(saved["prototype_ids"], fits)

    def save(self) -> dict[str, Any]:
        """The fit as plain values and arrays, for `load`."""
        fields = "scaling", "prototypes", "typical", "combining", "width", "weight"
        channels = {
            name: {field: getattr(fit, field) for field in fields} for name, fit in self.channels.items()
        }
        return {"prototype_ids": self.prototype_ids, "channels": channels}

    @property
    def width(self) -> int:
        """The length of a joined profile."""
        return sum(fit.width for fit in self.channels.values())

    @cached_property
    def has_details(self) -> bool:
        """Whether `encode` gives details."""
        return all("details" in fit.combining for fit in self.channels.values())

    @property
    def stores_references(self) -> bool:
        """Whether direct ranking needs the results of `references` to be stored."""
        return any(fit.channel.model.stores_references for fit in self.channels.values())

    def encode(self, images: Sequence[Models]) -> Encoded:
        """The joined profiles of some images, and their details."""
        return self._combined(
            [fit.uncombined(_in_channel(name, images)) for name, fit in self.channels.items()]
        )

    def _combined(self, uncombined: Sequence[Array]) -> Encoded:
        fits = self.channels.values()
        combinings, weights = [fit.combining for fit in fits], [fit.weight for fit in fits]
        parts = [
            fit.channel.combiner.combine(each, fit.combining).astype(np.float32)
            for fit, each in zip(fits, uncombined, strict=True)
        ]
        details = details_of(uncombined, combinings, weights) if self.has_details else None
        return Encoded(join(parts, weights), details)

    def queries(self, images: Sequence[Models]) -> Mapping[str, Batch]:
        """For each channel, the images in the role of queries."""
        return {
            name: fit.channel.model.as_queries(_in_channel(name, images), fit.scaling)
            for name, fit in self.channels.items()
        }

    def references(self, images: Sequence[Models]) -> list[Models]:
        """For each image, its role as a reference in each channel."""
        batches = [
            fit.channel.model.as_references(_in_channel(name, images), fit.scaling)
            for name, fit in self.channels.items()
        ]
        return [dict(zip(self.channels, each, strict=True)) for each in zip(*batches, strict=True)]

    def dissimilarities(self, queries: Mapping[str, Batch], references: Sequence[Models]) -> Array:
        """The models' own dissimilarities. Further channels are brought to the scale of the first."""
        fits = list(self.channels.values())
        parts = [
            fit.channel.model.against(_in_channel(name, references))(queries[name])
            * (fits[0].typical / fit.typical)
            for name, fit in self.channels.items()
        ]
        return np.average(parts, axis=0, weights=[fit.weight**2 for fit in fits])

    def span(self, channel: str) -> slice:
        """Where a channel's profile lies in the joined one."""
        before = list(self.channels.values())[: list(self.channels).index(channel)]
        start = sum(fit.width for fit in before)
        return slice(start, start + self.channels[channel].width)


def sample_size(channels: Sequence[Channel], prototypes: int) -> int:
    """How many images a fit wants to learn from."""
    if not any(channel.learns for channel in channels):
        return 1  # It only shows how wide a profile is.
    return max(prototypes, SCALING_SAMPLE, *(channel.combiner.sample_size for channel in channels))


def _in_channel(name: str, images: Sequence[Models]) -> list[Array]:
    return [models[name] for models in images]


class _Measured(NamedTuple):
    """A sample set against its prototypes, in one channel. The names are those of `ChannelFit`."""

    scaling: Array
    prototypes: Batch
    typical: float
    uncombined: Array


def _measure(channel: Channel, count: int, models: list[Array]) -> _Measured:
    """Scale a sample, and compare it with its first `count` images."""
    if not channel.learns:
        return _Measured(np.zeros_like(models[0]), [], 1.0, np.asarray(models, np.float64))
    model = channel.model
    scaling = model.scaling(models[:SCALING_SAMPLE])

    def in_both_roles(chunk: list[Array]) -> Iterable[tuple[Array, Array]]:
        queries = model.as_queries(chunk, scaling)
        return zip(queries, model.as_references(chunk, scaling, queries), strict=True)

    queries, prototypes = map(list, zip(*map_chunks(in_both_roles, models[:count]), strict=True))
    compare = model.against(prototypes)
    others = map_chunks(lambda chunk: compare(model.as_queries(chunk, scaling)), models[count:])
    uncombined = np.array(map_chunks(compare, queries) + others)
    typical = float(np.median(np.sort(uncombined[:count])[:, count // 2]))  # No wild prototype moves it.
    return _Measured(scaling, prototypes, typical or 1.0, uncombined)
