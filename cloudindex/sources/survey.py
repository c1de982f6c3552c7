"""One source as it is now, beside the files that the index holds of it."""

import os
import shlex
from dataclasses import dataclass, field
from functools import partial

from cloudindex.errors import FolderError
from cloudindex.images.edition import was_misread
from cloudindex.images.formats import has_image_suffix
from cloudindex.sources.stamps import is_untouched
from cloudindex.sources.walk import Listing, walk
from cloudindex.store.records import Failure, Source, Stamp
from cloudindex.store.store import Store
from cloudindex.store.view import View
from cloudindex.threads import map_chunks

PRUNE = "To remove them on purpose, use --prune or prune=True"


@dataclass
class Survey:
    """Everything here is told by stamps and headers. No file's content has been compared yet."""

    source: Source
    files: dict[str, Stamp]  # in the folder
    known: dict[str, Stamp]  # in the index
    gone: set[str] = field(default_factory=set)  # known, and neither in the folder nor out of reach
    suspect: list[str] = field(default_factory=list)  # new, or touched since they were read
    misread: list[str] = field(default_factory=list)  # by older readers, so that they must be read again
    confirmed: list[str] = field(default_factory=list)  # untouched and read well, but by other readers
    unchanged: int = 0
    ignored: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    past_failures: list[str] = field(default_factory=list)  # whose files are gone


def survey(store: Store, source: Source, prune: bool) -> Survey:
    """Walk a source, and sort its files. Raises FolderError if its whole drive seems to be away."""

    def recall(view: View) -> tuple[dict[str, Stamp], dict[str, Failure], list[Source]]:
        failures = {id: each for id, each in view.failures().items() if each.source == source.name}
        others = [each for each in view.state.sources.values() if each.name != source.name]
        return view.stamps(source.name), failures, others

    known, failures, others = store.read(recall)
    if not os.path.isdir(source.root):
        raise FolderError(f"there is no folder {source.root}" + (_how_to_drop(source) if known else ""))
    listing = walk(source, [other.root for other in others])
    files = listing.files
    missing = known.keys() - files.keys()
    if known and len(missing) == len(known) and not prune and not _has_images(listing):
        raise FolderError(
            f"{source.root} has no images now; is its drive unplugged? All {len(known)} were kept. {PRUNE}"
        )
    out_of_reach = {} if prune else _out_of_reach(listing, source, missing)
    drives = sorted({*listing.drives, *(drive for drive in source.drives if drive in out_of_reach)})
    found = Survey(source._replace(drives=drives), files, known)
    found.skipped = listing.unreadable | {_shown(id, known): reason for id, reason in out_of_reach.items()}
    found.gone = {id for id in missing if out_of_reach.keys().isdisjoint(_places_of(id))}
    found.past_failures = [
        id for id in failures if id not in files and out_of_reach.keys().isdisjoint(_places_of(id))
    ]
    differing = sorted(id for id, stamp in files.items() if known.get(id) != stamp)
    found.unchanged = len(files) - len(differing)
    taken = store.read(partial(_taken_ids, [id for id in differing if id not in known], source))
    for id in differing:
        failure = failures.get(id)
        if id in taken:
            found.skipped[id] = taken[id]
        elif failure is None or tuple(failure.stamp or ()) != files[id]:
            found.suspect.append(id)
        elif failure.reason:
            found.skipped[id] = failure.reason
        else:
            found.ignored += 1
    _set_apart_older_readings(found)
    return found


def _how_to_drop(source: Source) -> str:
    return (
        ", so its images were kept. Not even --prune removes them: if they are gone for good, use "
        f"`cloudindex sources INDEX --remove {shlex.quote(source.name)}` or remove_source({source.name!r})"
    )


def _has_images(listing: Listing) -> bool:
    return bool(listing.dangling) or any(map(has_image_suffix, listing.files))


def _places_of(id: str) -> list[str]:
    """The ids of a file's folders, and its own, each ending in a slash as in a listing."""
    path = id + "/"
    return [path[: at + 1] for at, letter in enumerate(path) if letter == "/"]


def _shown(place: str, known: dict[str, Stamp]) -> str:
    return place[:-1] if place[:-1] in known else place


def _out_of_reach(listing: Listing, source: Source, missing: set[str]) -> dict[str, str]:
    """The subfolders and links whose images may well be there, though they can't be seen."""
    if not missing or not (source.drives or listing.dangling or listing.unreadable):
        return {}
    places = {place for id in missing for place in _places_of(id)}
    occupied = {place for id in listing.files for place in _places_of(id)} if source.drives else set()
    empty_drives = [drive for drive in source.drives if drive not in occupied]
    reasons = dict.fromkeys(empty_drives + listing.dangling, "it looks unplugged") | listing.unreadable
    return {
        place: f"{reason}, so its images were kept. {PRUNE}"
        for place, reason in reasons.items()
        if place in places
    }


def _taken_ids(new: list[str], source: Source, view: View) -> dict[str, str]:
    """The reason, for each new file that can't have its id."""
    taken = {}
    for id in new:
        top = id.partition("/")[0]
        if not source.name and top != id and top in view.state.sources:
            taken[id] = f"ids under {top}/ belong to the source of that name; rename or exclude this folder"
        elif view.find_file(id):
            taken[id] = "its id belongs to an image from add(); remove that to index the file"
    return taken


def _set_apart_older_readings(found: Survey) -> None:
    """Sort the suspects that another edition of the readers saw, by what their headers say."""
    known, files = found.known, found.files
    older = [id for id in found.suspect if id in known and known[id][3] != files[id][3]]
    verdicts = map_chunks(
        lambda ids: [was_misread(found.source.path_of(id), known[id][3]) for id in ids], older
    )
    for id, misread in zip(older, verdicts, strict=True):
        if misread:
            found.misread.append(id)
        elif is_untouched(known[id], files[id]):
            found.confirmed.append(id)
    settled = {*found.misread, *found.confirmed}
    found.suspect = [id for id in found.suspect if id not in settled]
