"""What an index is made with, and the pipeline that it resolves to."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from cloudindex.arrays import Array
from cloudindex.checks import check_choice, check_flag, check_integer, check_path
from cloudindex.clouds.cloud import Extractor, check_extractor
from cloudindex.errors import ArgumentError, UnavailableError, VersionError, shown
from cloudindex.images.reading import Reading
from cloudindex.presets import LATEST, PRESETS, Preset
from cloudindex.profiles.channel import Channel, Models
from cloudindex.profiles.combining import unit
from cloudindex.store.records import IMAGE_SPACE, TEXT_SPACE, WINDOW_SPACE, Space

FULL_SIZE = 1e12  # an area that no picture is reduced to


@dataclass(frozen=True)
class Recipe:
    """The settings of `Index.create`. They are stored, and never change."""

    preset: str
    version: int
    prototypes: int
    regions: bool
    seed: int
    options: dict[str, Any] = field(default_factory=dict)  # those that belong to the preset
    extractor: str | None = None  # the name of the caller's own
    network: str | None = None  # the SHA-256 of the source weights
    tile: int | None = None
    pages: bool = False
    value_range: list[float] | None = None

    @classmethod
    def new(
        cls,
        preset: str = "texture",
        prototypes: int | None = None,
        regions: bool = False,
        seed: int = 0,
        extractor: str | None = None,
        tile: int | None = None,
        pages: bool = False,
        value_range: Any = None,
        **options: Any,
    ) -> "Recipe":
        """A recipe for the latest version of a preset, with every setting checked."""
        chosen = LATEST[check_choice("preset", preset, LATEST)]
        if unknown := sorted(options.keys() - chosen.options.keys()):
            raise ArgumentError(f"the {preset} preset has no option {unknown[0]}")
        reading = Reading(None if isinstance(tile, int) and not tile else tile, pages, value_range)
        return cls(
            preset,
            chosen.version,
            chosen.prototypes if prototypes is None else check_integer("prototypes", prototypes, 1),
            check_flag("regions", regions),
            check_integer("seed", seed, 0),
            dict(chosen.options) | options,
            extractor,
            chosen.network.sha256 if chosen.network else None,
            reading.tile,
            reading.pages,
            list(reading.value_range) if reading.value_range else None,
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `new` that give this recipe."""
        derived = "version", "options", "network"
        return {name: value for name, value in vars(self).items() if name not in derived} | self.options

    def check_agrees(self, settings: dict[str, Any]) -> None:
        """Raise unless each of these arguments of `new` is as in this recipe."""
        for name, wanted in settings.items():
            held = self.settings.get(name)
            if name in ("tile", "value_range"):
                wanted = getattr(Recipe.new(**{name: wanted}), name)
            if held != wanted:
                raise ArgumentError(
                    f"the index was made with {name}={held!r}, not {shown(wanted)}: "
                    "`cloudindex rebuild` makes a copy of it with other settings"
                )


@dataclass(frozen=True)
class Pipeline:
    """A recipe's parts, with what the caller supplies at each opening. It can be sent to workers."""

    recipe: Recipe
    extractor: Extractor | None = None
    weights: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        recipe = self.recipe
        if (recipe.preset, recipe.version) not in PRESETS:
            known = f"version {LATEST[recipe.preset].version}" if recipe.preset in LATEST else "none"
            raise VersionError(
                f"the index has version {recipe.version} of the {recipe.preset} preset, and this "
                f"cloudindex has {known}: upgrade it"
            )
        if recipe.network != (self.preset.network.sha256 if self.preset.network else None):
            raise VersionError(f"the index was made with other weights ({recipe.network}): build it again")
        if self.extractor is not None:
            check_extractor(self.extractor, recipe.extractor)
        if recipe.extractor and self.preset.words:
            raise ArgumentError(
                f"texts are compared with the {recipe.preset} preset's own extractor, and no other"
            )
        if not any(channel.zoom for channel in self.channels) and recipe.regions:
            raise ArgumentError("regions need a preset with the texture channel, and its own extractor")

    @property
    def preset(self) -> Preset:
        """The recipe's row in the table of presets."""
        return PRESETS[self.recipe.preset, self.recipe.version]

    @cached_property
    def channels(self) -> list[Channel]:
        """The preset's channels. The recipe's options, extractor and weights all apply to the first."""
        first, *others = self.preset.channels
        changes: dict[str, Any] = {}
        if self.preset.configure:
            first = self.preset.configure(first, **self.recipe.options)
        if self.recipe.extractor:
            own = self.extractor or partial(_absent_extractor, self.recipe.extractor)
            changes |= {"extractor": own, "area": getattr(own, "area", FULL_SIZE), "zoom": None}
        elif first.network:
            changes["extractor"] = partial(first.extractor, weights=self.weights_folder)  # type: ignore[call-arg]
        return [replace(first, **changes), *others]

    @property
    def weights_folder(self) -> str | None:
        """The folder that the caller named for the network's files, if any."""
        return weights_folder(self.weights)

    @cached_property
    def area(self) -> float:
        """How many pixels of a picture are worth decoding."""
        return max(channel.area for channel in self.channels)

    @cached_property
    def reading(self) -> Reading:
        """The settings that decide how files become pictures."""
        recipe = self.recipe
        value_range = (recipe.value_range[0], recipe.value_range[1]) if recipe.value_range else None
        return Reading(recipe.tile, recipe.pages, value_range)

    @cached_property
    def windowed(self) -> Channel | None:
        """The channel that also describes windows, in an index with regions."""
        return next(channel for channel in self.channels if channel.zoom) if self.recipe.regions else None

    @property
    def spaces(self) -> list[Space]:
        """The sets of vectors that the index keeps for searching."""
        present = {IMAGE_SPACE: True, WINDOW_SPACE: self.windowed, TEXT_SPACE: self.preset.words}
        return [space for space, wanted in present.items() if wanted]

    def text_vector(self, models: Models) -> Array:
        """An image's place in the text space."""
        assert self.preset.words
        return unit(models[self.channels[0].name][: self.preset.words.width])

    def shared_channels(self, other: "Pipeline") -> set[str]:
        """The names of the channels in which another pipeline stores the same models as this one."""

        def identities(pipeline: Pipeline) -> set[tuple[str, int, str | None]]:
            first, *others = pipeline.channels
            own = first.name, first.version, pipeline.recipe.extractor
            return {own, *((channel.name, channel.version, None) for channel in others)}

        return {name for name, _, _ in identities(self) & identities(other)}


def weights_folder(weights: str | os.PathLike[str] | None) -> str | None:
    """The `weights` argument as an absolute path, or None."""
    return str(check_path("weights", weights)) if weights else None


def _absent_extractor(name: str, _: Any) -> Any:
    raise UnavailableError(f"images need this index's extractor, {name}: pass it to Index.open")
