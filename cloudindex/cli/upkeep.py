"""Commands that look after an index."""

from argparse import Namespace

import cloudindex
from cloudindex.cli.output import print_json, print_table, printable, say
from cloudindex.errors import ArgumentError


def info(options: Namespace) -> None:
    """Show an index's settings and size."""
    with cloudindex.Index.open(options.index) as index:
        fields = index.failures() if options.failures else vars(index.info())
    if options.json:
        print_json(fields)
    else:
        print_table([(name, value) for name, value in fields.items() if value not in (None, [], {})])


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
        np.savez(file, ids=ids, profiles=profiles)
    print(f"{len(ids)} profiles of {profiles.shape[1]} dimensions")


def prototypes(options: Namespace) -> None:
    """List the prototypes, or choose, name, freeze or redraw them."""
    actions = sum([options.select is not None, bool(options.use), options.freeze, options.redraw])
    if actions > 1:
        raise ArgumentError("give only one of --select, --use, --freeze and --redraw")
    with cloudindex.Index.open(options.index, writable=bool(actions)) as index:
        if options.select is not None:
            index.select_prototypes(cloudindex.class_labels(index), options.select, options.by)
        elif options.freeze:
            index.freeze()
        elif actions:
            index.refit(options.use)
        print_table([[id] for id in index.prototypes])
