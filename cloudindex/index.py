"""The index: every public call, each a step into the folder that is named for it."""

from __future__ import annotations

import logging
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from numpy.typing import ArrayLike
from PIL import Image

from cloudindex import ingest, inspection, labels, sources
from cloudindex.arrays import Array
from cloudindex.cache import Cache
from cloudindex.checks import check_id, check_integer, check_list, check_number, check_path
from cloudindex.clouds.cloud import Extractor
from cloudindex.describe import ImageInput
from cloudindex.errors import ArgumentError
from cloudindex.founding import found_index, given_settings, rebuilt_settings
from cloudindex.images.decode import thumbnail_of
from cloudindex.presets import Method, PresetName
from cloudindex.profiles.selection import Selection
from cloudindex.recipe import Pipeline, Recipe
from cloudindex.search.columns import id_column
from cloudindex.search.filters import Filter, matching_ids
from cloudindex.search.hits import Hit, Item, item_of
from cloudindex.search.outside import box_within
from cloudindex.search.requests import Requests
from cloudindex.store.store import Store
from cloudindex.threads import serial_blas
from cloudindex.threads.interrupts import scope

if TYPE_CHECKING:
    from cloudindex.copies.groups import CopyHit, DuplicateGroup
    from cloudindex.ingest.report import Report
    from cloudindex.ingest.syncing import MoreMetadata
    from cloudindex.ingest.workers import Progress
    from cloudindex.ingest.writer import Writer
    from cloudindex.labels.answers import Answer
    from cloudindex.labels.suspects import Suspect
    from cloudindex.regions.explain import Explanation
    from cloudindex.sources.changes import Changes

StrPath: TypeAlias = str | os.PathLike[str]
Feedback: TypeAlias = Literal["default", "dem", "em", "sp", "wrf"]

log = logging.getLogger(__name__)


class Index:
    """A persistent index of images, in a folder on disk. Get one from `create` or `open`.

    An *image* is a path, encoded bytes, a binary file, a PIL image, a numpy array or a `Cloud`. An *id* is
    the string that names it in the index. Every write is durable and searchable when it returns. One
    handle may be shared between threads, and across a fork.

    Example:
        with Index.create("photos.index", exist_ok=True) as index:
            index.sync("~/Pictures")
            for hit in index.search("cat.jpg", k=5):
                print(hit.id, hit.score)
    """

    def __init__(self, store: Store, pipeline: Pipeline | None = None) -> None:
        if pipeline is None:
            raise TypeError("get an index from Index.open(path) or Index.create(path)")
        self._store, self._pipeline, self._cache = store, pipeline, Cache(pipeline)
        self._requests = Requests(store, self._cache)

    # Making and opening

    @classmethod
    def create(
        cls,
        path: StrPath,
        preset: PresetName | None = None,
        *,
        regions: bool | None = None,
        tile: int | None = None,
        pages: bool | None = None,
        value_range: tuple[float, float] | None = None,
        prototypes: int | None = None,
        seed: int | None = None,
        profile: Literal["cloud", "classifier"] | None = None,
        p_rej: float | None = None,
        combine: bool | None = None,
        extractor: Extractor | None = None,
        weights: StrPath | None = None,
        exist_ok: bool = False,
        timeout: float = 10.0,
    ) -> Self:
        """Make an index, and open it for writing. Its settings are fixed; `rebuild` makes one with others.

        Args:
            path: A folder that is empty or does not exist.
            preset: How images are described: "texture" by default, which needs no download.
            regions: Also describe parts of each picture, so that a crop finds its source.
            tile: Index each picture as overlapping tiles of this many pixels a side, at its own resolution.
            pages: Index every page of a TIFF, and not only the first.
            value_range: The values that are black and white in pictures of more than 8 bits.
            prototypes: How many images are drawn for the others to be compared with.
            seed: The seed of that draw.
            profile: The kind of profile of the svdd presets.
            p_rej: The share of a cloud's points that the svdd presets leave on its boundary.
            combine: With the "vectors" preset, adapt the vectors to the collection as profiles are.
            extractor: Your own function from pixels to a cloud of points, in place of the preset's.
            weights: A folder that holds the preset's network, in place of a download.
            exist_ok: Open the index if there is one. The settings that you give must agree with it.
            timeout: How many seconds a write waits for another writer.

        Raises:
            IndexExistsError: Something is at the path already.
        """
        settings = given_settings(
            extractor,
            preset=preset,
            regions=regions,
            tile=tile,
            pages=pages,
            value_range=value_range,
            prototypes=prototypes,
            seed=seed,
            profile=profile,
            p_rej=p_rej,
            combine=combine,
        )
        path = check_path("path", path)
        found_index(path, settings, extractor, exist_ok, check_number("timeout", timeout))
        index = cls.open(path, writable=True, extractor=extractor, weights=weights, timeout=timeout)
        index._pipeline.recipe.check_agrees(settings)
        return index

    @classmethod
    def open(
        cls,
        path: StrPath,
        writable: bool = False,
        *,
        extractor: Extractor | None = None,
        weights: StrPath | None = None,
        timeout: float = 10.0,
    ) -> Self:
        """Open an index. The handle sees every later commit, whoever makes it.

        Args:
            path: The index's folder.
            writable: Allow writes. The index is locked only for the length of each.
            extractor: The one that the index was made with, if any. Only images need it, and ids do not.
            weights: A folder that holds the preset's network, in place of a download.
            timeout: How many seconds a write waits for another writer.

        Raises:
            IndexNotFoundError: There is no index at the path.
            VersionError: A later release wrote it.
        """
        store = Store(check_path("path", path), writable, check_number("timeout", timeout))
        state = store.read(lambda view: view.state)
        if warning := inspection.outgrown(state):
            log.warning("%s", warning)
        return cls(store, Pipeline(Recipe(**state.recipe), extractor, weights))

    def close(self) -> None:
        """Let go of the index's files. The end of a `with` block does this."""
        self._store.close()
        self._cache.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Index at {self.path}, {self._pipeline.recipe.preset} preset>"

    # Writing

    @scope
    def _writing(
        self, executor: Executor | None = None, workers: int | None = None, progress: Progress | None = None
    ) -> Iterator[Writer]:
        given = ingest.workers.Workers(executor, workers, progress)
        with self._store.writing():
            self._store.read(self._cache.check)
            ingest.generations.clear_old_generations(self._store)
            yield ingest.writer.Writer(self._store, self._cache, given)

    def sync(
        self,
        folder: StrPath | None = None,
        *,
        name: str | None = None,
        metadata: MoreMetadata | None = None,
        exclude: Iterable[str] | None = None,
        prune: bool = False,
        dry_run: bool = False,
        executor: Executor | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Bring the index up to date with a folder, which it then remembers as a *source*.

        Only new and changed files are decoded, and moved ones are recognised by their content. The fields
        that you set on a file outlive it, and come back when its content or its path does.

        Args:
            folder: Its files' ids are their POSIX paths within it. Without a folder, the source called
                `name` is synced, or else every source; one that is away is then only reported.
            name: Follow the folder as one of several, with ids that start with this name and a slash.
            metadata: Called with the path of each new or changed image, for fields to set on it.
            exclude: Globs for the names and relative paths to leave out. The source remembers them.
            prune: Remove images even where a drive looks unplugged, or the folder looks like another.
            dry_run: Only report what would change. It needs no write access.
            executor: Where images are described. By default, on a thread for each core.
            workers: How many threads to use, or how many tasks the executor can run at once.
            progress: Called with the number of files done, and their total.

        Returns:
            What was added, updated, moved, removed and skipped.

        Raises:
            FolderError: The folder is missing or suddenly empty, or is another that lacks some of the
                source's images. Nothing was changed.
        """

        def changes() -> Changes:
            followed = self._store.read(partial(sources.following.sources_to_sync, folder, name, exclude))
            return sources.changes.find_changes(
                self._store, followed, prune, carry_on=folder is None and name is None
            )

        if self._pipeline.preset.takes_vectors and not self._pipeline.recipe.extractor:
            raise ArgumentError("this index holds your own vectors, and can't read pictures: use add_vectors")
        exclude = None if exclude is None else check_list("exclude", exclude)
        if dry_run:
            return self._store.read(partial(ingest.syncing.preview_changes, changes()))
        with self._writing(executor, workers, progress) as writer:
            ingest.syncing.apply_changes(writer, changes(), metadata)
        return writer.report

    def remove_source(self, name: str) -> int:
        """Stop following a folder, and take its images out of the index. Their fields are kept.

        Args:
            name: The source's name, or "" for the one without.

        Returns:
            How many files were taken out. None is touched on disk.
        """
        with self._writing() as writer:
            count = self._store.write(partial(ingest.syncing.remove_source, name))
            writer.settle()
        return count

    def add(self, id: str, image: ImageInput, metadata: Mapping[str, Any] | None = None) -> None:
        """Add one image, in place of any that has this id. `sync` leaves it alone.

        Args:
            id: Any string of 1 to 32,768 characters.
            image: The image.
            metadata: A dict of what JSON can hold, up to 1 MB.

        Raises:
            ImageError: The image can't be read.
        """
        with self._writing() as writer:
            ingest.operations.add_items(writer, [(id, image, metadata)])
        if writer.last_error:
            raise writer.last_error

    def add_many(
        self,
        items: Iterable[Sequence[Any]],
        *,
        executor: Executor | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Add many images, on all cores. Those that can't be read are skipped and reported.

        Args:
            items: Tuples of (id, image) or (id, image, metadata), as for `add`. A list is checked before
                anything is written. A generator that fails keeps what it had yielded.
            executor, workers, progress: As for `sync`.

        Returns:
            What was added, updated, unchanged and skipped.
        """
        with self._writing(executor, workers, progress) as writer:
            ingest.operations.add_items(writer, items)
        return writer.report

    def add_vectors(
        self,
        ids: Iterable[str],
        matrix: ArrayLike,
        metadata: Iterable[Mapping[str, Any] | None] | None = None,
        *,
        progress: Progress | None = None,
    ) -> Report:
        """Add your own embeddings, with the "vectors" preset. All are checked before any is written.

        Args:
            ids: One for each row. A row takes the place of any that has its id.
            matrix: Shaped (ids, dimensions). Only the rows' directions count.
            metadata: A dict for each row.
            progress: As for `sync`.
        """
        with self._writing(progress=progress) as writer:
            ingest.own_vectors.add_vectors(writer, ids, matrix, metadata)
        return writer.report

    def remove(self, *ids: str, missing_ok: bool = False) -> None:
        """Remove images from the index, and discard their fields. No file is touched.

        Args:
            ids: Of the images. That of a file with pages or tiles stands for all of them.
            missing_ok: Pass over unknown ids. Otherwise one raises UnknownIdError, and none is removed.
        """
        with self._writing() as writer:
            self._store.write(partial(ingest.operations.remove_ids, ids, missing_ok))
            writer.settle()

    def update_metadata(self, id: str, fields: Mapping[str, Any]) -> None:
        """Set some of an image's fields, and keep the others.

        Args:
            id: Of a file, whose fields all its pages and tiles have, or of one such part.
            fields: The new values. None removes its field.
        """
        self.update_metadata_many([(id, fields)])

    def update_metadata_many(self, items: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
        """Do `update_metadata` for many (id, fields) pairs, in one commit."""
        updates = ingest.operations.checked_updates(items)
        with self._writing():
            self._store.write(partial(ingest.operations.update_metadata, updates))

    def forget(self, ids: Iterable[str] | None = None) -> int:
        """Discard for good the fields that have outlived their files. `compact` then wipes their bytes.

        Args:
            ids: The ids that those files had, as `kept_metadata` lists them. By default, all.

        Returns:
            How many files' fields were discarded.
        """
        ids = None if ids is None else [check_id(id) for id in check_list("ids", ids)]
        with self._writing():
            return self._store.write(partial(ingest.inheritance.forget, ids=ids))

    def rebuild(
        self,
        target: StrPath,
        preset: PresetName | None = None,
        *,
        extractor: Extractor | None = None,
        weights: StrPath | None = None,
        executor: Executor | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
        **settings: Any,
    ) -> Report:
        """Make a new index with other settings, and with all that was put into this one.

        Ids, metadata, sources and excludes are carried over, and only what the new settings need and
        this index lacks is described. If it is interrupted, the same call resumes it.

        Args:
            target: The new index's folder.
            preset, extractor, weights: As for `create`. By default, this index's.
            executor, workers, progress: As for `sync`.
            settings: Any of `regions`, `tile` (0 for none), `pages`, `value_range`, `prototypes`, `seed`,
                `profile`, `p_rej` and `combine`, as for `create`. The others stay as they are here.

        Returns:
            Its `skipped` gives the reason for each image that could not be described again. The new index
            lists those among its `failures`, and keeps their fields.
        """
        target, old = check_path("target", target), self._pipeline
        wanted = rebuilt_settings(old.recipe, given_settings(extractor, preset=preset, **settings))
        extractor = extractor or (old.extractor if wanted.get("extractor") else None)
        weights = weights or (old.weights if wanted["preset"] == old.recipe.preset else None)
        found_index(target, wanted, extractor, True, self._store.timeout, rebuilt_from=self.path)
        with Index.open(
            target, True, extractor=extractor, weights=weights, timeout=self._store.timeout
        ) as new:
            ingest.rebuilding.check_origin(new._store, self._store)
            new._pipeline.recipe.check_agrees(wanted)
            with new._writing(executor, workers, progress) as writer:
                ingest.rebuilding.rebuild(self._store, old, writer)
        return writer.report

    # Searching

    def search(
        self,
        image: ImageInput | None = None,
        k: int = 10,
        *,
        id: str | None = None,
        text: str | None = None,
        vector: ArrayLike | None = None,
        box: Sequence[float] | None = None,
        relevant: Iterable[ImageInput] | None = None,
        irrelevant: Iterable[ImageInput] | None = None,
        feedback: Feedback = "default",
        where: Mapping[str, Any] | None = None,
        folder: StrPath | None = None,
        within: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        group_by: str | None = None,
        distinct: bool = False,
        offset: int = 0,
        max_distance: float | None = None,
        min_match: float | None = None,
        method: Method | None = None,
        rerank: bool | None = None,
        exact: bool = False,
    ) -> list[Hit]:
        """Find the images most like a picture, a stored image, some words, or marked examples.

        Args:
            image: The query, which need not be in the index.
            k: How many hits to return.
            id: A stored image as the query, in place of `image`. It is its own first hit.
            text: Words to search by, with the "semantic" preset. With a picture, hits are like both.
            vector: An embedding as the query, with the "vectors" preset.
            box: Query with this part of the picture: (left, top, right, bottom), in upright pixels.
            relevant: Ids or images of what you want more of.
            irrelevant: Ids or images of what you want less of. They are never returned.
            feedback: How those marks are learnt from: "default", or one of Wu et al.'s methods.
            where: Only images whose metadata matches, as in `{"tag": "sea", "date": {"$gte": "2024"}}`.
            folder: Only images under this folder or source.
            within: Only these ids.
            exclude: Leave these ids out. The order of the others does not change.
            group_by: Only the best hit for each value of this metadata field.
            distinct: Only one hit for each set of copies.
            offset: Skip this many hits, to get a later page of the same order.
            max_distance: Only hits this near, and confirmed copies of the query.
            min_match: Only hits that the words describe this well, from 0 to 1. See `Hit.match`.
            method: How profiles or models are compared. By default, the preset's.
            rerank: Whether the nearest images are put in a better order. By default, the preset's.
            exact: Scan every profile, even in an index large enough for approximate search.

        Returns:
            Up to `k` hits, the best first. There are `k` whenever as many images match.

        Example:
            index.search("cat.jpg", k=5, where={"date": "2024-06"}, irrelevant=["2024/dog.jpg"])
        """
        options = self._requests.options(
            k, where=where, folder=folder, within=within, exclude=exclude, group_by=group_by,
            distinct=distinct, offset=offset, max_distance=max_distance, min_match=min_match, method=method,
            rerank=rerank, exact=exact,
        )  # fmt: skip
        example = self._requests.example(image, id, box, vector)
        return self._requests.search_one(example, text, relevant, irrelevant, feedback, options)

    def search_many(
        self,
        images: Iterable[ImageInput] | None = None,
        k: int = 10,
        *,
        ids: Iterable[str] | None = None,
        texts: Iterable[str] | None = None,
        vectors: ArrayLike | None = None,
        where: Mapping[str, Any] | None = None,
        folder: StrPath | None = None,
        within: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        group_by: str | None = None,
        distinct: bool = False,
        offset: int = 0,
        max_distance: float | None = None,
        min_match: float | None = None,
        method: Method | None = None,
        rerank: bool | None = None,
        exact: bool = False,
    ) -> list[list[Hit]]:
        """Do `search` for many queries, on all cores.

        Args:
            images: The queries, as pictures.
            ids: The queries, as stored images.
            texts: The queries, as words.
            vectors: The queries, as the rows of a matrix. The other arguments are as for `search`.

        Returns:
            A list of hits for each query, in the queries' order.

        Raises:
            BatchError: Some pictures can't be read. It says which, and holds the others' hits.
        """
        options = self._requests.options(
            k, where=where, folder=folder, within=within, exclude=exclude, group_by=group_by,
            distinct=distinct, offset=offset, max_distance=max_distance, min_match=min_match, method=method,
            rerank=rerank, exact=exact,
        )  # fmt: skip
        return self._requests.search_many(images, ids, texts, vectors, options)

    def rankings(
        self, ids: Iterable[str], *, method: Method | None = None, rerank: bool | None = None
    ) -> Array:
        """Rank the whole index for each of some stored images, as `search` would. It is for evaluation.

        Returns:
            An array shaped (ids, images), of places in `list(index)`, the best first.
        """
        options = self._requests.options(method=method, rerank=rerank, exact=True)
        return self._requests.rankings(check_list("ids", ids), options)

    def explain(
        self,
        hit: Hit | str,
        image: ImageInput | None = None,
        *,
        id: str | None = None,
        text: str | None = None,
        box: Sequence[float] | None = None,
    ) -> Explanation:
        """Show where a hit is like the query: which of its points the query's model accepts.

        Args:
            hit: A hit, or an id. Its pixels must be at hand, as for `thumbnail`.
            image, id, box: The query, as for `search`.
            text: Words as the query. The map then shows where in the hit they apply most. It always has
                such a place, so it means something only for a hit that matches them.
        """
        if text is not None:
            return self._requests.explain_words(hit, text)
        return self._requests.explain(hit, image, id, box)

    # Copies

    def duplicates(
        self,
        threshold: float = 1.0,
        *,
        edits: bool = False,
        against: StrPath | None = None,
        progress: Progress | None = None,
    ) -> list[DuplicateGroup]:
        """Find the groups of copies: identical files, and the same picture resized, recompressed or turned.

        Each near copy is confirmed on the pixels against its group's first, which is the one to keep.

        Args:
            threshold: How unlike two thumbnails may be for their pictures to be compared. At 0, only
                identical files are grouped. No value makes different pictures near.
            edits: Also find edited versions: cropped, straightened, captioned, filtered, photographed.
            against: A folder. Only copies between its pictures and the index's are then found.
            progress: Called with the number of comparisons done, and their total.
        """
        from cloudindex.copies.finding import duplicates

        folder = None if against is None else check_path("against", against)
        return duplicates(
            self._store, self._cache, check_number("threshold", threshold), edits, folder, progress
        )

    def copies(
        self, image: ImageInput | None = None, *, id: str | None = None, edits: bool = True
    ) -> list[CopyHit]:
        """Find out whether a picture is in the index already. A new picture gets no hits.

        Args:
            image: The picture.
            id: A stored image, in place of `image`. It is not its own copy.
            edits: Also find edited versions of it, which takes longer.

        Returns:
            Its copies, the surest first. Each one's `copy` is "exact", "near", "edited" or "unconfirmed".
        """
        from cloudindex.copies.lookup import copies

        with serial_blas():
            return copies(self._store, self._cache, image, id, edits)

    # Labels

    def classify(
        self,
        image: ImageInput | None = None,
        *,
        id: str | None = None,
        vector: ArrayLike | None = None,
        box: Sequence[float] | None = None,
        field: str | None = "label",
    ) -> Answer:
        """Say which class a picture is of, or that it is like none, by the labels that the index has now.

        Args:
            image, id, vector, box: The picture, as for `search`. A stored image's own label has no say.
            field: The metadata field that holds the labels. With None, each top folder is a class.

        Returns:
            The likeliest class and its probability, whether the picture is `unknown`, and the evidence.

        Raises:
            ArgumentError: No image has a label.
        """
        return labels.answers.classify(
            self._store, self._cache, self._requests.example(image, id, box, vector), field
        )

    def classify_many(
        self,
        images: Iterable[ImageInput] | None = None,
        *,
        ids: Iterable[str] | None = None,
        vectors: ArrayLike | None = None,
        field: str | None = "label",
    ) -> list[Answer]:
        """Do `classify` for many pictures, stored images or vectors, on all cores, and in their order.

        Raises:
            BatchError: Some pictures can't be read. Its `results` has the others' answers.
        """
        return labels.answers.classify_many(self._store, self._cache, images, ids, vectors, field)

    def suspects(self, field: str | None = "label", *, progress: Progress | None = None) -> list[Suspect]:
        """List the images whose labels are probably wrong, the likeliest first.

        Args:
            field: As for `classify`. Each labelled image is classified by the labels of the others.
            progress: Called with the number of labelled images done, and their total.
        """
        return labels.suspects.suspects(self._store, self._cache, field, progress)

    # Contents

    def __len__(self) -> int:
        """The number of entries: whole pictures, pages and tiles."""
        return self._store.read(lambda view: view.state.count)

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and self._store.read(lambda view: view.find(id) is not None)

    def __iter__(self) -> Iterator[str]:
        """The ids of one commit, in the order in which they were added."""
        return iter(self._store.read(lambda view: id_column(view, self._cache).values))

    def __getitem__(self, id: str) -> Item:
        """What is stored under an id. An unknown one raises UnknownIdError, which is a KeyError."""
        return self._store.read(partial(item_of, id))

    def ids(
        self,
        where: Mapping[str, Any] | None = None,
        *,
        folder: StrPath | None = None,
        within: Iterable[str] | None = None,
        order_by: str | None = None,
    ) -> list[str]:
        """List the ids that match a filter.

        Args:
            where, folder, within: As for `search`.
            order_by: A metadata field to sort by, rising, with the images that lack it last. By default
                they are in the order of adding.
        """
        chosen = Filter.parse(where, folder, within)
        return self._store.read(partial(matching_ids, self._cache, chosen, order_by))

    def is_as_indexed(self, id: str) -> bool:
        """Whether an image has a file, which is there now and holds what was indexed."""
        return self._requests.stored_picture(id).file_is_as_indexed

    def thumbnail(self, id: str, side: int = 256, box: Sequence[float] | None = None) -> Image.Image:
        """A stored image, page or tile, upright and within a square of `side` pixels.

        With `box`, it shows that part of the picture or page. `info["size"]` is the size of the whole.

        Raises:
            ImageError: Its file is gone or has changed, and the index has no preview of it.
        """
        stored, area = self._requests.stored_picture(id), check_integer("side", side, 1) ** 2
        part = box_within(box, stored.entry.size) if box is not None and stored.entry.size else None
        return thumbnail_of(stored.read(area, part), side)

    def profile(self, id: str) -> Array:
        """The vector by which an image is searched. It holds for one `generation`."""
        return self._store.read(lambda view: view.vector(view.row(id)))

    def export(self) -> tuple[Array, Array]:
        """The ids, shaped (n,), and the profiles, shaped (n, dimensions), of one commit."""
        return self._store.read(inspection.export)

    def failures(self) -> dict[str, str]:
        """The files that `sync` or `rebuild` could not read: the reason for each, by id."""
        return self._store.read(inspection.failures)

    def kept_metadata(self) -> list[inspection.KeptMetadata]:
        """The fields that have outlived their files, by id and then the oldest first. See `forget`."""
        return self._store.read(inspection.kept_metadata)

    def info(self) -> inspection.Info:
        """The index's settings, counts and size."""
        return self._store.read(partial(inspection.info, self._cache))

    @property
    def sources(self) -> dict[str, inspection.Source]:
        """The folders that the index follows, by name. One that was synced without a name is under ""."""
        return inspection.sources(self._store)

    @property
    def revision(self) -> str:
        """A text that changes with every commit, by whomever. It is cheap, for keeping caches in step."""
        return self._store.read(inspection.revision)

    @property
    def path(self) -> Path:
        """The index's folder."""
        return self._store.path

    # Prototypes

    @property
    def generation(self) -> int:
        """The number of the current fit. Profiles and distances of different ones can't be compared."""
        return self._store.read(lambda view: view.state.generation)

    @property
    def prototypes(self) -> list[str]:
        """The images that all others are compared with, by the ids that they had when they were drawn."""
        return self._store.read(
            lambda view: list(self._cache.fit(view).prototype_ids) if view.state.generation else []
        )

    def freeze(self) -> None:
        """Keep the current fit, and so every profile and distance, until `refit` is called.

        Freeze an index only once it holds a few hundred typical images. A fit to fewer ranks later ones
        badly, and each write to an index that has outgrown it gives a RuntimeWarning.
        """
        with self._writing():
            self._store.write(ingest.operations.freeze)

    def refit(self, prototypes: Iterable[str] | None = None) -> None:
        """Fit the index to the images that it now has, which starts a generation. Nothing is decoded.

        Args:
            prototypes: The ids of the prototypes to use, which are then frozen. By default they are drawn,
                and the index goes on re-fitting itself as it changes.
        """
        named = (
            None
            if prototypes is None
            else [*dict.fromkeys(map(check_id, check_list("prototypes", prototypes)))]
        )
        if named == []:
            raise ArgumentError("prototypes must name at least one image")
        with self._writing():
            if len(self) or named:
                ingest.generations.refit(self._store, self._pipeline, named=named)
            else:
                self._store.write(ingest.operations.thaw)

    def select_prototypes(
        self, labels: Mapping[str, Hashable], count: int, method: Selection = "systematic", subsets: int = 100
    ) -> list[str]:
        """Choose the prototypes that best retrieve some labelled classes, and `refit` with them.

        Args:
            labels: The class of each labelled image, by id.
            count: How many prototypes to keep.
            method: How the others are dropped (Lai et al., section 4.1.3): one at a time ("systematic"),
                one of each class at a time ("class"), or as many from any class ("random").
            subsets: How many draws the last two methods try at each step.

        Returns:
            The ids of the chosen prototypes.
        """
        from cloudindex.labels.prototypes import select

        with serial_blas():
            chosen = self._store.read(partial(select, self._cache, labels, count, method, subsets))
        self.refit(chosen)
        return chosen

    # Upkeep

    def verify(self) -> list[str]:
        """Check every record and the derived files. Returns the problems, so a sound index gives []."""
        return inspection.problems(self._store)

    def compact(self) -> None:
        """Give free space back to the disk, and mend the derived files. Readers carry on meanwhile."""
        with self._writing() as writer:
            writer.settle()
            writer.mend_inverted_files()
            self._store.compact()

    def backup(self, target: StrPath) -> None:
        """Copy one commit to a new index at `target`. It is safe while others write."""
        target = check_path("target", target)
        self._store.copy(target)
        with Index.open(target, writable=True) as copy, copy._writing() as writer:
            writer.mend_inverted_files()
