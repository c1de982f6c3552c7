"""The pictures that a command is given: files, folders of them, or `-` for standard input."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import cloudindex
from cloudindex.cli.output import say
from cloudindex.errors import ArgumentError


def files_named(names: Iterable[str]) -> list[str]:
    """The arguments, with each folder replaced by the images under it."""
    files: list[str] = []
    for name in names:
        if not (found := cloudindex.image_files(name) if os.path.isdir(name) else [name]):
            raise ArgumentError(f"there are no images in {name}")
        files += map(str, found)
    return files


def images_in(files: Iterable[str]) -> list[str | bytes]:
    """The files as the API takes them."""
    return [sys.stdin.buffer.read() if file == "-" else file for file in files]


def results_for(batch: Callable[..., Sequence[Any]], images: list[str | bytes], **options: Any) -> list[Any]:
    """Call `search_many` or `classify_many`. A picture that can't be read is reported, and gets None."""
    try:
        return list(batch(images, **options))
    except cloudindex.BatchError as error:
        for reason in error.failures.values():
            say(f"cloudindex: {reason}")
        return list(error.results)


def suggest_option(index: "cloudindex.Index", name: str) -> None:
    """After an argument could not be read as a file, say so if it looks like an id or like words."""
    if name == "-" or os.path.lexists(name):
        return
    if name in index:
        say(f"cloudindex: {name} is the id of a stored image, so put --id before it")
    elif not os.path.splitext(name)[1] and os.sep not in name and index.info().words:
        say('cloudindex: to search by words, put them all in quotes after --text, as in --text "two dogs"')
