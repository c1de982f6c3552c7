"""A batch of jobs to their results. This is the work that executors spread."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import IO, Any

import numpy as np
from PIL import Image

from cloudindex.arrays import Pixels
from cloudindex.clouds.cloud import Cloud
from cloudindex.copies import evidence
from cloudindex.describe import NOT_BEGUN, Begun, begin_together, clouds_of, describe, features_of
from cloudindex.errors import ArgumentError, ImageError
from cloudindex.images.decode import decode
from cloudindex.images.files import open_bytes
from cloudindex.images.formats import passes_for_image
from cloudindex.images.parts import read_parts
from cloudindex.ingest.jobs import Described, Job, Refused, Result, Unchanged
from cloudindex.recipe import Pipeline
from cloudindex.sources.stamps import date_of, digest_of, digest_of_values, stamp_before_reading
from cloudindex.store.records import Description, File, Part, Stamp

STEP = 16  # pictures that go through each step together, and share its calls


def describe_jobs(pipeline: Pipeline, jobs: Sequence[Job]) -> list[Result]:
    """A result for each job. Whatever one file does to a decoder, the others get theirs."""
    tasks = [_Task(pipeline, job) for job in jobs]
    waiting = chain.from_iterable(task.contents() for task in tasks)
    while step := list(islice(waiting, STEP)):
        pictures = [content for _, content in step if not isinstance(content, Cloud)]
        begun = iter(begin_together(pipeline, pictures))
        for task, content in step:
            task.describe(content, NOT_BEGUN if isinstance(content, Cloud) else next(begun))
    return [task.result() for task in tasks]


class _Task:
    """One job on its way. Once it has an `outcome`, the remaining steps pass it by."""

    def __init__(self, pipeline: Pipeline, job: Job) -> None:
        self.pipeline, self.job = pipeline, job
        self.outcome: Result | None = job.image if isinstance(job.image, Described | Refused) else None
        self.stamp: Stamp | None = None
        self.digest = b""
        self.taken: str | None = None
        self.pages_left_out = 0
        self.evidence: bytes | None = None
        self.earlier: Described | None = None  # the job's, if its models hold for this content
        self.parts: list[Part] = []
        self.descriptions: list[Description] = []
        self.features: dict[str, int] = {}

    def _refuse(self, error: ImageError | ArgumentError) -> None:
        if isinstance(error, ImageError):
            refusal = ImageError(str(error), error.transient)  # without the frames, which hold pixels
            self.outcome = Refused(refusal, None if error.transient else self.stamp)
        else:
            self.outcome = Refused(error.with_traceback(None))

    def contents(self) -> Iterator[tuple["_Task", Pixels | Cloud]]:
        """The pixels of each of the file's entries, or its cloud."""
        if self.outcome is None:
            try:
                for content in self._open(self.job.image):
                    yield self, content
            except (ImageError, ArgumentError) as error:
                self._refuse(error)

    def _open(self, image: Any) -> Iterator[Pixels | Cloud]:
        if isinstance(image, Cloud | np.ndarray | Image.Image):
            if self._is_new(digest_of_values(image)):
                yield from [image] if isinstance(image, Cloud) else self._read(image)
            return
        if isinstance(image, str):
            self.stamp = stamp_before_reading(image)
            if self.job.source is not None and not passes_for_image(image):
                self.outcome = Refused(None, self.stamp)
                return
        with open_bytes(image) as file:
            if self._is_new(digest_of(file)):  # before the pixels, so that a write between them shows
                yield from self._read(file)

    def _is_new(self, digest: bytes) -> bool:
        """Note the content's digest, and say whether that content has to be decoded."""
        self.digest, earlier = digest, self.job.earlier
        if digest == self.job.held_digest:
            self.outcome = Unchanged(self.stamp)
        elif earlier and (earlier.evidence or earlier.file.digest == digest):
            self.earlier = earlier
        elif earlier and self.job.source is None:
            raise ImageError(f"{earlier.file.path} has changed since it was added")
        return self.outcome is None

    def _read(self, image: IO[bytes] | Any) -> Iterator[Pixels]:
        pipeline = self.pipeline
        given: Any = self.job.image
        pictures: Any = read_parts(image, pipeline.area, pipeline.reading)
        with closing(pictures):  # It holds a share of the memory budget.
            for place, picture in pictures:
                if not self.parts:
                    self.taken = picture.taken
                    self.pages_left_out = picture.pages - 1 if place.page is None else 0
                self.parts.append(Part(place.page, place.box, picture.size, {}))
                yield picture.pixels
                if self.outcome:
                    return
        if not isinstance(given, str) and not self.earlier:
            large = decode(given, evidence.EVIDENCE_AREA, pipeline.reading)
            self.evidence = evidence.keep(large, given if isinstance(given, bytes) else None)

    def describe(self, content: Pixels | Cloud, begun: Begun) -> None:
        if self.outcome is None:
            try:
                clouds = clouds_of(
                    self.pipeline, content, self.earlier.features if self.earlier else (), begun
                )
                pixels = None if isinstance(content, Cloud) else content
                self.descriptions.append(describe(self.pipeline, clouds, pixels, True, begun))
                self.features = features_of(clouds)
            except (ImageError, ArgumentError) as error:
                self._refuse(error)

    def result(self) -> Result:
        if self.outcome:
            return self.outcome
        job, size = self.job, self.parts[0].size if self.parts else None
        found = {}
        if job.source is not None and size:
            found = {"width": size[0], "height": size[1], "date": self.taken or date_of(self.stamp)}
        path = job.image if isinstance(job.image, str) and job.source is None else None
        file = File(job.id, self.digest, size, found, {}, job.source, path, self.stamp)
        parts = self.parts if any(part.suffix for part in self.parts) else []
        described = Described(
            file, self.descriptions, self.features, parts, self.evidence, self.pages_left_out
        )
        return _completed(self.earlier, described) if self.earlier else described


def _completed(earlier: Described, new: Described) -> Described:
    """What an older index had of a file, with the models that it lacked."""
    file, descriptions = new.file, new.descriptions
    if earlier.evidence:  # That was only a stand-in for the image.
        file = earlier.file
    if earlier.features:
        descriptions = [
            fresh._replace(models={**old.models, **fresh.models})
            for old, fresh in zip(earlier.descriptions, descriptions, strict=True)
        ]
        if file.stamp and earlier.file.stamp:  # If the older readers misread it, the next sync must know.
            file = file._replace(stamp=(*file.stamp[:3], earlier.file.stamp[3]))
    features = earlier.features | new.features
    return Described(file, descriptions, features, new.parts, earlier.evidence, new.pages_left_out)
