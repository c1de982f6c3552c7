"""Searching with many queries: in batches, and with pictures of which some may be unreadable."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

from cloudindex.arrays import Array
from cloudindex.checks import check_iterable
from cloudindex.describe import detach
from cloudindex.errors import ImageError
from cloudindex.recipe import Pipeline
from cloudindex.search.outside import Outside, describe_outside
from cloudindex.search.query import Options
from cloudindex.threads import cores, map_chunks

T = TypeVar("T")

BATCH = 256  # the most queries that go through the steps together
CANDIDATES = 1 << 17  # the most that those may have between them, since each holds its profile
AT_ONCE = 8  # queries that one thread takes, if each means decoding pictures


class BatchError(ImageError):
    """Some pictures of a batch can't be read.

    Attributes:
        results: What each picture gave, in their order, with None for those that failed.
        failures: The reason for each of those, by its place in the batch, from 0.
    """

    def __init__(self, results: list[Any], failures: dict[int, str]) -> None:
        place, reason = next(iter(failures.items()))
        super().__init__(
            f"{len(failures)} of {len(results)} pictures failed, the first at place {place}: {reason}. "
            "This error's `results` has the others'"
        )
        self.results, self.failures = results, failures

    def __reduce__(self) -> Any:
        return BatchError, (self.results, self.failures)


def batch_size(wanted: int) -> int:
    """How many queries go through the steps together, if so many hits are wanted of each."""
    return max(1, min(BATCH, CANDIDATES // max(wanted, 1)))


def in_batches(search: Callable[[Any], list[T]], queries: Sequence[Any] | Array, options: Options) -> list[T]:
    """What `search` gives for each of many queries that need no decoding themselves.

    Most steps hold the GIL, and two threads that hand it back and forth are slower than one. So the batches
    run one after another, and the steps that can use all cores do so themselves.
    """
    if options.distinct:  # Every page may have to decode its hits.
        return map_chunks(search, queries, AT_ONCE)
    size = batch_size(options.offset + options.k + len(options.exclude))
    return [page for start in range(0, len(queries), size) for page in search(queries[start : start + size])]


def search_images(
    pipeline: Pipeline, images: Iterable[Any], search: Callable[[Sequence[Outside]], list[T]]
) -> list[T]:
    """What `search` gives for each picture, on all cores, with only a few pictures in memory at a time."""

    def attempt(step: Callable[[Any], Any], image: Any) -> Any:
        try:
            return image if isinstance(image, ImageError) else step(image)
        except ImageError as error:
            return error.with_traceback(None)

    def search_chunk(chunk: list[Any]) -> list[T | ImageError]:
        described = [attempt(lambda image: describe_outside(pipeline, image), image) for image in chunk]
        readable = [each for each in described if isinstance(each, Outside)]
        pages = iter(search(readable) if readable else ())
        return [next(pages) if isinstance(each, Outside) else each for each in described]

    detached = (attempt(detach, image) for image in check_iterable("images", images))
    found: list[Any] = []
    while held := list(islice(detached, AT_ONCE * cores())):
        found += map_chunks(search_chunk, held, AT_ONCE)
    if failures := {place: str(each) for place, each in enumerate(found) if isinstance(each, ImageError)}:
        raise BatchError([None if place in failures else each for place, each in enumerate(found)], failures)
    return found
