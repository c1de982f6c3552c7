"""Callers' arguments to searches. Outside images are described before any transaction begins."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np

from cloudindex.arrays import Array
from cloudindex.cache import Cache
from cloudindex.checks import check_choice, check_id, check_integer, check_list, check_number
from cloudindex.clouds.cloud import Cloud, grid_positions
from cloudindex.describe import check_features, features_of, unit_vectors
from cloudindex.errors import ArgumentError
from cloudindex.feedback.methods import METHODS
from cloudindex.presets import Method
from cloudindex.regions.explain import OVERLAY_AREA, Explanation, explain
from cloudindex.search.batch import batch_size, in_batches, search_images
from cloudindex.search.candidates import Candidates
from cloudindex.search.columns import id_column
from cloudindex.search.conditions import check_field
from cloudindex.search.filters import Filter
from cloudindex.search.hits import Hit
from cloudindex.search.marks import Marks, ranked_with_marks
from cloudindex.search.outside import Outside, describe_outside, describe_stored, vector_cloud
from cloudindex.search.page import pages
from cloudindex.search.query import Example, Options, Query, Scope
from cloudindex.search.steps import ranked
from cloudindex.search.words import TextQuery, ranked_by_words
from cloudindex.sources.pixels import StoredPicture
from cloudindex.store.store import Store
from cloudindex.store.view import View
from cloudindex.threads import serial_blas

MAX_MARKS = 1000  # of each kind


def _check_match(name: str, value: Any) -> float:
    if (match := check_number(name, value)) > 1:
        raise ArgumentError(f"{name} must be from 0 to 1, as `Hit.match` is; got {match}")
    return match


# How each option is checked. The others are truth values.
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "method": partial(check_choice, choices=get_args(Method)),
    "max_distance": check_number,
    "min_match": _check_match,
    "offset": partial(check_integer, least=0),
    "exclude": lambda name, ids: frozenset(map(check_id, check_list(name, ids))),
    "group_by": lambda _, field: check_field(field),
}


class Requests:
    """The searches of one handle."""

    def __init__(self, store: Store, cache: Cache) -> None:
        self.store, self.cache, self.pipeline = store, cache, cache.pipeline

    def options(self, k: Any = 1, **given: Any) -> Options:
        """The arguments of a search, checked, with the preset's defaults in place of those that are None."""
        preset = self.pipeline.preset
        chosen = Filter.parse(given.pop("where", None), given.pop("folder", None), given.pop("within", None))
        checked: dict[str, Any] = {
            name: _CHECKS[name](name, value) if name in _CHECKS else bool(value)
            for name, value in given.items()
            if value is not None
        }
        defaults: dict[str, Any] = {"method": preset.method, "rerank": preset.rerank}
        return Options(check_integer("k", k, 1), filter=chosen, **defaults | checked)

    def stored_picture(self, id: str) -> StoredPicture:
        return self.store.read(
            lambda view: StoredPicture.of(view, view.named_entry(id), self.pipeline.reading)
        )

    def example(self, image: Any, id: Any, box: Any = None, vector: Any = None) -> Example | None:
        """The picture that `image`, `id` and `box` stand for, or the `vector`, if any is given."""
        if (image is not None) + (id is not None) + (vector is not None) > 1:
            raise ArgumentError("give an image, an id or a vector as the query, but not both")
        if vector is not None:
            image = vector_cloud(self.pipeline, vector, "vector")
        if image is not None:
            with serial_blas():
                return describe_outside(self.pipeline, image, box)
        if box is None:
            return id
        if id is None:
            raise ArgumentError("box= needs an image or an id to be a part of")
        with serial_blas():
            return describe_stored(self.pipeline, self.stored_picture(id), box)

    def search(self, examples: Sequence[Example], options: Options) -> list[list[Hit]]:
        """A page of hits for each example, all from one commit."""

        def work(scope: Scope) -> list[list[Hit]]:
            return pages(scope, scope.resolve(examples), ranked)

        # One stored profile is compared without BLAS's threads, so the host's setting is left alone.
        light = len(examples) == 1 and isinstance(examples[0], str) and options.method != "ranking"
        return self._answer(work, len(examples), examples, options, light)

    def search_many(
        self, images: Any, ids: Any, texts: Any, vectors: Any, options: Options
    ) -> list[list[Hit]]:
        """A page of hits for each of the images, ids, texts or vectors, whichever is given."""
        if sum(each is not None for each in (images, ids, texts, vectors)) != 1:
            raise ArgumentError("give search_many one of images, ids=, texts= and vectors=")
        if texts is not None:
            return in_batches(partial(self._by_words, options=options), self._embedded(texts), options)
        _check_no_words(options)
        search = partial(self.search, options=options)
        if vectors is not None:
            rows = [Cloud(row[None]) for row in unit_vectors(self.pipeline, vectors, "vectors")]
            return in_batches(search, [describe_outside(self.pipeline, row) for row in rows], options)
        if ids is not None:
            return in_batches(search, check_list("ids", ids), options)
        return search_images(self.pipeline, images, search)

    def search_one(
        self,
        example: Example | None,
        text: Any,
        relevant: Any,
        irrelevant: Any,
        feedback: str,
        options: Options,
    ) -> list[Hit]:
        """A page of hits for a picture, a text and marks, of which any may be missing."""
        method = METHODS[check_choice("feedback", feedback, METHODS)]
        liked, unliked = self._marked("relevant", relevant), self._marked("irrelevant", irrelevant)
        if both := set(liked) & set(unliked):
            raise ArgumentError(f"{both.pop()!r:.200} is marked both relevant and irrelevant")
        asked = [] if example is None else [example]
        if text is not None:
            if feedback != "default":
                raise ArgumentError(f"feedback={feedback!r} is for pictures: with text=, leave it out")
            return self._by_words(self._embedded([text]), options, asked, liked, unliked)[0]
        _check_no_words(options)
        if not liked and not unliked:
            if not asked:
                raise ArgumentError(
                    "give search an image, an id=, a text=, or relevant= or irrelevant= marks"
                )
            return self.search(asked, options)[0]

        def work(scope: Scope) -> list[list[Hit]]:
            marks = Marks(scope.resolve(liked), scope.resolve(unliked), method)

            def rank(scope: Scope, queries: Sequence[Query | None], count: int) -> list[Candidates]:
                return [ranked_with_marks(scope, query, marks, count) for query in queries]

            return pages(scope, [*scope.resolve(asked)] or [None], rank)

        return self._answer(work, 1, [*asked, *liked, *unliked], options)[0]

    def _embedded(self, texts: Any) -> Array:
        if (words := self.pipeline.preset.words) is None:
            raise ArgumentError(
                f"the {self.pipeline.recipe.preset} preset can't search by words: make one that can with "
                f"`cloudindex rebuild {shlex.quote(str(self.store.path))} NEW --preset semantic`"
            )
        return words.embed(check_list("texts", texts), self.pipeline.weights_folder)

    def _by_words(
        self,
        texts: Array,
        options: Options,
        asked: Sequence[Example] = (),
        liked: Sequence[Example] = (),
        unliked: Sequence[Example] = (),
    ) -> list[list[Hit]]:
        def work(scope: Scope) -> list[list[Hit]]:
            picture = scope.resolve(asked)[0] if asked else None
            marks = scope.resolve(liked), scope.resolve(unliked)
            return pages(scope, [TextQuery(text, picture, *marks) for text in texts], ranked_by_words)

        return self._answer(work, len(texts), [*asked, *liked, *unliked], options)

    def _answer(
        self,
        work: Callable[[Scope], list[list[Hit]]],
        count: int,
        examples: Sequence[Example],
        options: Options,
        light: bool = False,
    ) -> list[list[Hit]]:
        """Run `work` on the latest commit. An empty index has no fit, and gives `count` empty pages."""

        def read(view: View) -> list[list[Hit]]:
            if view.state.count:
                return work(Scope(view, self.cache, options))
            for example in examples:
                if not isinstance(example, Outside):
                    view.row(example)
            return [[] for _ in range(count)]

        if light:
            return self.store.read(read)
        with serial_blas():
            return self.store.read(read)

    def _marked(self, name: str, marks: Any) -> list[Example]:
        """A string is an id, unless no image has that id and a file has that path."""
        if marks is None:
            return []
        marks = check_list(name, marks)
        if len(marks) > MAX_MARKS:
            raise ArgumentError(f"{name} takes up to {MAX_MARKS} marks; got {len(marks)}")
        ids = {each for each in marks if isinstance(each, str)}
        if ids:
            unknown = self.store.read(lambda view: [id for id in ids if view.find(id) is None])
            ids -= {path for path in unknown if os.path.isfile(path)}
        examples = (
            each if isinstance(each, str) and each in ids else describe_outside(self.pipeline, each)
            for each in marks
        )
        with serial_blas():
            return list(dict.fromkeys(examples))

    def rankings(self, ids: list[str], options: Options) -> Array:
        def work(view: View) -> Array:
            scope, rows = Scope(view, self.cache, options), id_column(view, self.cache).rows
            places = np.empty((len(ids), len(rows)), np.int32)
            size = batch_size(len(rows))
            for start in range(0, len(ids), size):
                found = ranked(scope, scope.resolve(ids[start : start + size]), len(rows))
                places[start : start + size] = [rows.searchsorted(each.rows[each.order]) for each in found]
            return places

        with serial_blas():
            return self.store.read(work)

    def explain_words(self, hit: Any, text: Any) -> Explanation:
        [vector], words = self._embedded([text]), self.pipeline.preset.words
        assert words
        pixels = self.stored_picture(hit.id if isinstance(hit, Hit) else hit).read(OVERLAY_AREA).pixels
        with serial_blas():
            shares = words.where(pixels, vector, self.pipeline.weights_folder)
        return Explanation(shares.ravel(), grid_positions(*shares.shape), shares, pixels)

    def explain(self, hit: Any, image: Any, id: Any, box: Any) -> Explanation:
        query = self.example(image, id, box)
        if query is None:
            raise ArgumentError("give explain the query too, as an image or an id=")
        if not isinstance(query, Outside):
            with serial_blas():
                query = describe_stored(self.pipeline, self.stored_picture(query))
        stored = self.stored_picture(hit.id if isinstance(hit, Hit) else hit)
        fit, features = self.store.read(lambda view: (self.cache.fit(view), view.state.features))
        check_features(features_of(query.clouds), features)
        may_be_part = box is not None or (image is not None and self.pipeline.recipe.regions)
        name = self.pipeline.channels[0].name
        with serial_blas():
            return explain(
                fit.channels[name],
                query.clouds[name],
                describe_stored(self.pipeline, stored).clouds[name],
                stored.read(OVERLAY_AREA).pixels,
                query.pixels if may_be_part else None,
            )


def _check_no_words(options: Options) -> None:
    if options.min_match is not None:
        raise ArgumentError("min_match= is for a search by words; for pictures, there is max_distance=")
