"""From the settings that a caller gives to a new, empty index on disk, and to the network that it needs."""

import os
from pathlib import Path
from typing import Any

from cloudindex.checks import check_choice
from cloudindex.clouds.cloud import Extractor, extractor_name
from cloudindex.errors import ArgumentError, IndexExistsError
from cloudindex.presets import LATEST, PresetName
from cloudindex.recipe import Pipeline, Recipe, weights_folder
from cloudindex.store import folder
from cloudindex.store.records import State
from cloudindex.store.store import Store


def fetch(preset: PresetName, weights: str | os.PathLike[str] | None = None) -> Path | None:
    """Download and convert a preset's network now, which its first use would otherwise do.

    Args:
        preset: Such as "neural" or "semantic".
        weights: A folder that holds the network's files, in place of the download.

    Returns:
        The converted network's file in the cache, or None if the preset has no network.
    """
    from cloudindex.networks import cache

    network = LATEST[check_choice("preset", preset, LATEST)].network
    return cache.fetch(network, weights_folder(weights)) if network else None


def given_settings(extractor: Extractor | None, **settings: Any) -> dict[str, Any]:
    """The arguments for `Recipe.new` that the caller did not leave at None."""
    settings["extractor"] = None if extractor is None else extractor_name(extractor)
    return {name: value for name, value in settings.items() if value is not None}


def rebuilt_settings(old: Recipe, given: dict[str, Any]) -> dict[str, Any]:
    """An index's settings with some changed. With another preset, those that were its own are dropped."""
    settings = {name: value for name, value in old.settings.items() if value is not None}
    preset = LATEST[check_choice("preset", given.get("preset", old.preset), LATEST)]
    if preset.takes_vectors != LATEST[old.preset].takes_vectors:
        raise ArgumentError("pictures and your own vectors can't become each other: create a new index")
    if preset.name != old.preset:
        for name in ("prototypes", "extractor", *old.options.keys() - preset.options.keys()):
            settings.pop(name, None)
        settings["regions"] &= any(channel.zoom for channel in preset.channels)
    return settings | given


def found_index(
    path: Path,
    settings: dict[str, Any],
    extractor: Extractor | None,
    exist_ok: bool,
    timeout: float,
    rebuilt_from: Path | None = None,
) -> None:
    """Make an empty index. With `exist_ok`, one that is there already is left as it is."""
    if exist_ok and folder.data_numbers(path):
        return
    pipeline = Pipeline(Recipe.new(**settings), extractor)
    spaces = [space.name for space in pipeline.spaces]
    origin = str(rebuilt_from) if rebuilt_from else None
    try:
        Store.create(path, State(folder.FORMAT, vars(pipeline.recipe), spaces, rebuilt_from=origin), timeout)
    except IndexExistsError:
        if not (exist_ok and folder.data_numbers(path)):  # Another process may have just made it.
            raise
