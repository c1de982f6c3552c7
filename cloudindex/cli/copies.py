"""The command that finds copies."""

import os
from argparse import Namespace
from pathlib import Path

import cloudindex
from cloudindex.cli.arguments import Commands
from cloudindex.cli.output import print_json, print_paths, printable, progress_bar, say

_STATES = {"changed": "changed since it was indexed", "missing": "missing", "no file": "no file"}


def declare(commands: Commands) -> None:
    add = commands.add(duplicates, "index", shared=["--weights"])
    add("--edits", action="store_true", help="also group cropped, captioned and other edited versions")
    add("--against", metavar="FOLDER", help="list the files of this folder that the index has already")
    add(
        "--threshold",
        type=float,
        default=1.0,
        help="how unlike two thumbnails may be; 0 for exact copies (1)",
    )
    add("--json", dest="format", action="store_const", const="json", help="one object per group per line")
    add("--paths", dest="format", action="store_const", const="paths", help="only the redundant files' paths")
    add("-0", "--null", dest="format", action="store_const", const="null", help="those paths, for xargs -0")
    add("--only-in", metavar="FOLDER", help="count and list only the redundant files under this folder")
    add("--sheet", metavar="OUT.png", help="also save a contact sheet")


def duplicates(options: Namespace) -> None:
    """List groups of copies, the one to keep first. Nothing is deleted."""
    if options.only_in is not None and not os.path.isdir(options.only_in):
        raise cloudindex.ArgumentError(f"--only-in takes a folder on disk; got {options.only_in:.300}")
    if options.sheet:
        from cloudindex.cli.sheet import check_sheet_path

        check_sheet_path(options.sheet)
    with cloudindex.Index.open(options.index, weights=options.weights) as index:
        with progress_bar("comparing") as progress:
            groups = index.duplicates(
                options.threshold, edits=options.edits, against=options.against, progress=progress
            )
        if options.sheet:  # before any path is printed, since the reader of those may delete the files
            from cloudindex.cli.copies_sheet import save_sheet

            save_sheet(options.sheet, index, groups)
    spare = [member for group in groups for member in group.members if member.redundant]
    redundant = {it.path: it.bytes or 0 for it in spare if it.path and _is_in(it.path, options.only_in)}
    if options.format in ("paths", "null"):
        # Absolute, or `rm` would take a name with a leading "-" for an option.
        print_paths((path.absolute() for path in redundant), null=options.format == "null")
    for group in groups:
        if options.format == "json":
            print_json(group, kind=group.kind, ids=group.ids)
        elif options.format is None:
            print(*map(_line, group.members), sep="\n")
    images = len({id for group in groups for id in group.ids})
    counted = f"{len(groups)} group{'s' * (len(groups) > 1)}, with {images} images"
    size = f", of {_size(sum(redundant.values()))}" if redundant else ""
    say(f"{counted}; {len(redundant)} redundant{size}" if groups else "no copies")
    if doubtful := sum(group.kind == "unconfirmed" for group in groups):
        say(f"{doubtful} unconfirmed, since their pixels can't be read: plug in their drive, or sync")


def _is_in(path: Path, folder: str | None) -> bool:
    return folder is None or path.parent.resolve().is_relative_to(Path(folder).resolve())


def _line(member: "cloudindex.GroupMember") -> str:
    facts = [
        member.size and "{}x{}".format(*member.size),
        member.format,
        member.bytes and _size(member.bytes),
        member.date,
        _STATES.get(member.state),
        member.copy in ("exact", "near") and not member.redundant and "not safe to delete",
        member.box
        and member.box_in_of
        and f"its {_part(member.box)} is {_part(member.box_in_of)} of {member.of}",
    ]
    kind = f"  {member.copy:5}  " if member.copy else ""
    return printable(f"{kind}{member.id}  ({', '.join(str(fact) for fact in facts if fact)})")


def _part(box: tuple[int, int, int, int]) -> str:
    left, top, right, bottom = box
    return f"{right - left}x{bottom - top} at {left},{top}"


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} KB"
