"""Commands that look after an index."""

import json
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

import cloudindex
from cloudindex.cli.arguments import Commands
from cloudindex.cli.output import print_json, print_table, printable, say
from cloudindex.errors import ArgumentError


def declare(commands: Commands) -> None:
    add = commands.add(info, "index", shared=["--json"])
    add("--failures", action="store_true", help="list the files that could not be read")
    add("--kept", action="store_true", help="list the fields that have outlived their files")

    add = commands.add(sources, "index", shared=["--json"])
    add("--remove", metavar="NAME", help="stop following this one ('' for the unnamed); fields are kept")

    add = commands.add(forget, "index")
    add("ids", nargs="*", metavar="ID", help="as `info --kept` lists them")
    add("--all", action="store_true", help="those of every file that is gone")

    commands.add(fetch, "preset", shared=["--weights"])
    commands.add(verify, "index")
    commands.add(compact, "index")
    commands.add(backup, "index", "target")
    commands.add(export, "index", "target")

    add = commands.add(prototypes, "index")
    add("--select", type=int, metavar="N", help="choose N, with the top folders as classes")
    add("--by", choices=["systematic", "class", "random"], default="systematic", help="how to choose")
    add("--use", action="append", metavar="ID", help="name a prototype")
    add("--freeze", action="store_true", help="keep the current ones, and so every profile")
    add("--redraw", action="store_true", help="draw new ones, and let the index re-fit itself again")


def info(options: Namespace) -> None:
    """Show an index's settings and size."""
    with cloudindex.Index.open(options.index) as index:
        if options.kept:
            _print_records(
                index.kept_metadata(), options.json, lambda each: (each.id, json.dumps(each.fields))
            )
            return
        fields = index.failures() if options.failures else vars(index.info())
    if options.json:
        print_json(fields)
    else:
        print_table(
            [(name, _as_text(value)) for name, value in fields.items() if value not in (None, [], {})]
        )


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {each}" for name, each in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def sources(options: Namespace) -> None:
    """List the folders that an index follows, or remove one."""
    with cloudindex.Index.open(options.index, writable=options.remove is not None) as index:
        if options.remove is not None:
            say(f"{index.remove_source(options.remove)} files left the index, and their fields are kept")
        followed = list(index.sources.values())

    def cells(source: "cloudindex.Source") -> tuple[object, ...]:
        return (
            source.name or "(unnamed)",
            f"{source.files} files",
            source.root,
            "" if source.available else "away",
        )

    _print_records(followed, options.json, cells)


def forget(options: Namespace) -> None:
    """Discard for good the fields that have outlived their files."""
    if options.all == bool(options.ids):
        raise ArgumentError("give either the ids to forget, or --all")
    with cloudindex.Index.open(options.index, writable=True) as index:
        count = index.forget(None if options.all else options.ids)
    print(f"the fields of {count} files are forgotten; `cloudindex compact` wipes their bytes too")


def _print_records(records: list[Any], as_json: bool, cells: Callable[[Any], Sequence[object]]) -> None:
    if as_json:
        for record in records:
            print_json(record)
    else:
        print_table([cells(record) for record in records])


def fetch(options: Namespace) -> None:
    """Download and convert a preset's network now, so that nothing later needs the internet."""
    converted = cloudindex.fetch(options.preset, options.weights)
    print(
        f"{options.preset} is ready, in {printable(converted)}"
        if converted
        else f"{options.preset} needs no download"
    )


def verify(options: Namespace) -> int:
    """Check every record and the derived files."""
    with cloudindex.Index.open(options.index) as index:
        problems = index.verify()
        for problem in problems:
            say(f"cloudindex: {problem}")
        if not problems:
            print(f"{len(index)} images, no damage")
    return int(bool(problems))


def compact(options: Namespace) -> None:
    """Give free space back, safely beside readers."""
    with cloudindex.Index.open(options.index, writable=True) as index:
        before = index.info().bytes
        index.compact()
        print(f"{before / 1e6:.1f} MB to {index.info().bytes / 1e6:.1f} MB")


def backup(options: Namespace) -> None:
    """Copy an index, even while it is being written."""
    with cloudindex.Index.open(options.index) as index:
        index.backup(options.target)
    print(f"copied to {printable(options.target)}")


def export(options: Namespace) -> None:
    """Save the arrays `ids` and `profiles` in a new .npz file."""
    import numpy as np

    with cloudindex.Index.open(options.index) as index:
        ids, profiles = index.export()
    with open(options.target, "xb") as file:
        if ids.dtype == object:  # Saving those would need pickle.
            say("some ids are very long, so all are saved as one JSON text, `ids_json`")
            np.savez(file, ids_json=json.dumps(ids.tolist()), profiles=profiles)
        else:
            np.savez(file, ids=ids, profiles=profiles)
    print(f"{len(ids)} profiles of {profiles.shape[1]} dimensions")


def prototypes(options: Namespace) -> None:
    """List the prototypes, or choose, name, freeze or redraw them."""
    actions = sum([options.select is not None, bool(options.use), options.freeze, options.redraw])
    if actions > 1:
        raise ArgumentError("give only one of --select, --use, --freeze and --redraw")
    with cloudindex.Index.open(options.index, writable=bool(actions)) as index:
        if options.select is not None:
            index.select_prototypes(_top_folders(index), options.select, options.by)
        elif options.freeze:
            index.freeze()
        elif actions:
            index.refit(options.use)
        print_table([[id] for id in index.prototypes])


def _top_folders(index: "cloudindex.Index") -> dict[str, str]:
    """Each image's top folder within its source, as `classify` takes its class."""
    paths = {id: id.partition("/")[2] if index[id].source else id for id in index}
    classes = cloudindex.class_labels(paths.values())
    return {id: classes[path] for id, path in paths.items() if path in classes}
