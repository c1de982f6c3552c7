"""The commands that fill an index: build, sync and rebuild."""

import os
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudindex
from cloudindex.cli.arguments import PRESETS, AddArgument, Commands, numbers
from cloudindex.cli.output import print_json, print_table, say_skipped
from cloudindex.cli.workers import add_workers, working
from cloudindex.errors import FolderError, IndexNotFoundError

SETTINGS = ("preset", "regions", "tile", "pages", "value_range", "prototypes", "seed", "profile", "p_rej")


def declare(commands: Commands) -> None:
    add = commands.add(build, "folder", "index", shared=["--weights", "--json"])
    add("--name", help="follow the folder as one of several, with ids under this name")
    add("--exclude", action="append", metavar="GLOB", help="leave out names or paths; remembered; '' forgets")
    _add_sync_options(add)
    _add_settings(add)

    add = commands.add(sync, "index", shared=["--weights", "--json"])
    add("--name", help="only this source")
    _add_sync_options(add)

    add = commands.add(rebuild, "old", "new", shared=["--weights", "--json"])
    _add_settings(add)
    add_workers(add)


def _add_sync_options(add: AddArgument) -> None:
    add("--prune", action="store_true", help="remove images even if their folder looks unplugged or another")
    add("--dry-run", action="store_true", help="list what would change, and change nothing")
    add_workers(add)


def _add_settings(add: AddArgument) -> None:
    add("--preset", metavar="NAME", help=PRESETS)
    add("--regions", action=BooleanOptionalAction, help="also index parts of pictures, for crops")
    add("--tile", type=int, metavar="N", help="index large pictures as tiles of N pixels a side; 0 for none")
    add("--pages", action=BooleanOptionalAction, help="index every page of a TIFF")
    add("--value-range", type=numbers, metavar="BLACK,WHITE", help="of pictures with more than 8 bits")
    add("--prototypes", type=int, metavar="N", help="how many prototypes to draw")
    add("--seed", type=int, help="of that draw")
    add("--profile", choices=["cloud", "classifier"], help="the svdd presets' kind of profile")
    add("--p-rej", type=float, metavar="SHARE", help="the svdd presets' share of points on the boundary")


def build(options: Namespace) -> None:
    """Create an index of a folder, or bring it up to date."""
    if not os.path.isdir(os.path.expanduser(options.folder)) and not os.path.exists(options.index):
        raise FolderError(f"there is no folder {options.folder}")
    from cloudindex.store.folder import holds_index

    if holds_index(options.folder) and not holds_index(options.index):
        raise FolderError(f"{options.folder} is an index: the folder of pictures comes first, then the index")
    if options.preset and not (options.scheduler or options.dry_run or holds_index(options.index)):
        _try_network(options.preset, options.weights)
    exclude = options.exclude and [glob for glob in options.exclude if glob]
    with _index_to_build(options) as index:
        _sync(index, options, folder=options.folder, exclude=exclude)


def _try_network(name: str, weights: str | None) -> None:
    """Run a preset's network once, so that a missing extra or download leaves no empty index behind."""
    import numpy as np

    from cloudindex.presets import LATEST

    if (preset := LATEST.get(name)) and preset.network:
        extractor: Any = preset.channels[0].extractor
        extractor(np.zeros((32, 32, 3), np.uint8), weights=weights)


def sync(options: Namespace) -> None:
    """Bring an index up to date with every folder that it follows."""
    with cloudindex.Index.open(options.index, not options.dry_run, weights=options.weights) as index:
        _sync(index, options)


def rebuild(options: Namespace) -> int:
    """Make a new index with other settings, and with the ids, metadata and sources of an old one."""
    from cloudindex.presets import LATEST

    with cloudindex.Index.open(options.old) as old:
        preset = LATEST.get(options.preset or old.info().preset)
        with working(options, with_network=bool(preset and preset.network)) as workers:
            report = old.rebuild(options.new, weights=options.weights, **_settings(options), **workers)
    _print_report(report, options.json)
    return int(bool(report.skipped))  # Lest a script delete the old index while the new one lacks images.


def _settings(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in SETTINGS}


def _sync(index: "cloudindex.Index", options: Namespace, **source: Any) -> None:
    with working(options, with_network=bool(index.info().network)) as workers:
        report = index.sync(
            name=options.name, prune=options.prune, dry_run=options.dry_run, **source, **workers
        )
    _print_report(report, options.json, options.dry_run)


def _print_report(report: "cloudindex.Report", as_json: bool, dry_run: bool = False) -> None:
    if as_json:
        print_json({name: value for name, value in vars(report).items() if dry_run or name != "changes"})
        return
    say_skipped(report.skipped, "`cloudindex info INDEX --failures` lists them")
    if dry_run:
        origins = {new: f"(from {old})" for old, new in report.moves.items()}
        print_table([(change, id, origins[id] if change == "moved" else "") for change, id in report.changes])
    print(f"{report}{' (dry run: nothing was written)' if dry_run else ''}")


@contextmanager
def _index_to_build(options: Namespace) -> Iterator["cloudindex.Index"]:
    """The index, made if need be. A dry run makes none, but in a temporary folder."""
    settings = _settings(options) | {"weights": options.weights}
    with ExitStack() as stack:
        if not options.dry_run:
            index = cloudindex.Index.create(options.index, exist_ok=True, **settings)
        else:
            try:
                index = cloudindex.Index.open(options.index)
            except IndexNotFoundError:
                import tempfile

                index = cloudindex.Index.create(
                    stack.enter_context(tempfile.TemporaryDirectory()), **settings
                )
        yield stack.enter_context(index)
