"""Holding a folder against an index: which of its files are there already?"""

import logging
import os
from collections import defaultdict
from functools import partial

from cloudindex.cache import Cache
from cloudindex.copies.content import Content, Holder, outside_content
from cloudindex.copies.finder import THOROUGH, Finder
from cloudindex.copies.groups import DuplicateGroup
from cloudindex.copies.lookup import edits_of, nearest_profiles
from cloudindex.copies.members import Relation, group_of
from cloudindex.copies.signature import signature
from cloudindex.errors import ImageError
from cloudindex.images.decode import decode
from cloudindex.search.outside import describe_outside
from cloudindex.search.query import Example
from cloudindex.sources.stamps import stamp_before_reading
from cloudindex.store.records import File

log = logging.getLogger(__name__)


def matches_of(
    finder: Finder, cache: Cache, threshold: float, edits: bool, outside: set[str], paths: list[str]
) -> list[tuple[Content, Relation]]:
    """Each of these files that is a copy, once for each indexed content that it is a copy of.

    `outside` has the real paths of all the folder's files. Some may be indexed too, and they don't count
    as the index's, or two copies would each be redundant beside the other.
    """
    matches = []
    for path in paths:
        try:
            content = _content_at(path, cache)
            relations = finder.near(content, threshold)
            if edits and len(finder.catalogue.listed):
                examples: list[Example] = [describe_outside(cache.pipeline, path)]
                nearest = finder.read(
                    partial(nearest_profiles, cache=cache, examples=examples, count=THOROUGH.pool)
                )
                relations += edits_of(finder, content, nearest[0][1], relations)
        except ImageError as error:
            log.warning("%s was not compared: %s", path, error)
            continue
        for relation in relations:
            held = relation.to
            held.holders = [
                it for it in held.holders if not it.path or os.path.realpath(it.path) not in outside
            ]
            matches += [(content, relation)] if held.holders else []
    return matches


def groups_of(matches: list[tuple[Content, Relation]]) -> list[DuplicateGroup]:
    """A group for each content with copies outside. Its files come first, and are never redundant."""
    by_key: dict[bytes, list[tuple[Content, Relation]]] = defaultdict(list)
    for content, relation in matches:
        by_key[relation.to.key].append((content, relation))
    groups = []
    for outside in by_key.values():
        first = outside[0][1].to
        groups.append(
            group_of(first, {content: each._replace(to=first) for content, each in outside}, keep_first=True)
        )
    return groups


def _content_at(path: str, cache: Cache) -> Content:
    stamp = stamp_before_reading(path)
    picture = decode(path, cache.pipeline.area, cache.pipeline.reading)
    content = outside_content(path, signature(picture.pixels))
    found = {"date": picture.taken} if picture.taken else {}
    content.holders.append(Holder(File(path, content.digest, picture.size, found, {}, stamp=stamp), path))
    return content
