"""Commands that read a folder of images."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from typing import Any

import cloudindex
from cloudindex.cli.output import print_json, print_table, progress_bar, say
from cloudindex.errors import FolderError, IndexNotFoundError, UnavailableError

SETTINGS = ("preset", "prototypes", "regions", "seed", "profile", "p_rej", "weights")
SKIPS_SHOWN = 20


def build(options: Namespace) -> None:
    """Create an index of a folder, or bring it up to date."""
    if not os.path.isdir(os.path.expanduser(options.folder)) and not os.path.exists(options.index):
        raise FolderError(f"there is no folder {options.folder}")
    with ExitStack() as stack:
        executor, workers = (
            stack.enter_context(_cluster(options.scheduler)) if options.scheduler else (None, None)
        )
        index = stack.enter_context(_index(options))
        # A network spends its time outside the GIL, and threads can share one copy of it.
        if not executor and sys.platform == "linux" and not index.info().network:
            with suppress(OSError):  # Some sandboxes have no semaphores, which leaves threads.
                executor = stack.enter_context(cloudindex.forked_workers(options.workers))
        report = index.sync(
            options.folder,
            exclude=options.exclude and [glob for glob in options.exclude if glob],
            prune=options.prune,
            dry_run=options.dry_run,
            executor=executor,
            workers=workers if options.workers is None else options.workers,
            progress=stack.enter_context(progress_bar("indexing")),
        )
    if options.json:
        print_json(
            {name: value for name, value in vars(report).items() if options.dry_run or name != "changes"}
        )
        return
    _say_skipped(report.skipped, "`cloudindex info INDEX --failures` lists them")
    if options.dry_run:
        print_table(report.changes)
    print(f"{report}{' (dry run: nothing was written)' if options.dry_run else ''}")


@contextmanager
def _index(options: Namespace) -> Iterator["cloudindex.Index"]:
    settings = {name: getattr(options, name) for name in SETTINGS}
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


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Any, int]]:
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise UnavailableError.extra("dask", "--scheduler") from None
    try:
        client = Client(resolve_address(address), set_as_default=False, timeout=10)
    except (OSError, ValueError, RuntimeError) as error:
        raise UnavailableError(f"can't reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            say(f"waiting for a worker to join {address}")
            client.wait_for_workers(1)
        # With `pure`, Dask would reuse the result for a path whose file has since changed.
        yield client.get_executor(pure=False), sum(client.nthreads().values())


def _say_skipped(skipped: dict[str, str], rest: str) -> None:
    for id, reason in list(skipped.items())[:SKIPS_SHOWN]:
        say(f"skipped {id}: {reason}")
    if len(skipped) > SKIPS_SHOWN:
        say(f"and {len(skipped) - SKIPS_SHOWN} more; {rest}")


def evaluate(options: Namespace) -> None:
    """Compare presets on a folder of class folders."""
    results = []
    for preset in options.preset or ["texture", *(["neural"] if find_spec("onnxruntime") else [])]:
        with progress_bar(preset) as progress:
            settings = {name: getattr(options, name) for name in ("k", "method", "rerank", "weights")}
            try:
                results.append(cloudindex.evaluate(options.folder, preset, progress=progress, **settings))
            except UnavailableError as error:
                if options.preset:
                    raise
                say(f"left out {preset}: {error}")
    first = results[0]
    _say_skipped(first.skipped, "--json lists them")
    if options.json:
        for result in results:
            print_json(result)
        return
    print(f"{first.images} images in {first.classes} classes, {first.queries} queries")
    figures = [
        (each.precision, each.mean_average_precision, each.median_rank, each.images_per_second)
        for each in results
    ]
    rows = [
        (each.preset, *(f"{figure:.1f}" for figure in row))
        for each, row in zip(results, figures, strict=True)
    ]
    print_table([("preset", f"precision@{first.k}", "mAP", "median rank", "images/s"), *rows])
