"""The commands and their arguments."""

import argparse
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from cloudindex.cli import build, query, upkeep
from cloudindex.cli.output import say

PRESETS = "texture (default), neural, svdd, mahalanobis, svdd-colour, mahalanobis-colour or centroid"
_OPERATORS = {"=": "$in", "!=": "$nin", ">=": "$gte", "<=": "$lte", ">": "$gt", "<": "$lt"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"{self.prog}: {message}; see {self.prog} --help")
        self.exit(2)


class _Command(_Parser):
    """Lets options stand between the index and the images."""

    _parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._parsing:
            return super().parse_known_args(args, namespace)
        self._parsing = True
        return self.parse_known_intermixed_args(args, namespace)


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="cloudindex", description="Find images like this one.")
    commands = top.add_subparsers(required=True, metavar="COMMAND", parser_class=_Command)

    def command(run: Callable[..., int | None], *paths: str, shared: str = "") -> Callable[..., object]:
        each = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        each.set_defaults(run=run)
        for name in paths:
            each.add_argument(name, metavar=name.upper())
        for flag in shared.split():
            each.add_argument(flag, **_SHARED[flag])
        return each.add_argument

    add = command(build.build, "folder", "index", shared="--weights --json")
    add("--preset", metavar="NAME", help=PRESETS)
    add("--regions", action="store_true", default=None, help="also index parts of pictures, for crops")
    add("--prototypes", type=int, metavar="N", help="how many prototypes to draw")
    add("--seed", type=int, help="of that draw")
    add("--profile", choices=["cloud", "classifier"], help="the svdd presets' kind of profile")
    add("--p-rej", type=float, metavar="SHARE", help="the svdd presets' share of points on the boundary")
    add("--exclude", action="append", metavar="GLOB", help="leave out names or paths; remembered; '' forgets")
    add("--prune", action="store_true", help="remove images even if their folder looks unplugged")
    add("--dry-run", action="store_true", help="list what would change, and change nothing")
    add("--workers", type=int, metavar="N", help="default: all cores, or all of the cluster's threads")
    add("--scheduler", metavar="ADDRESS", help="describe images on this Dask cluster")

    add = command(query.query, "index", shared="--method --rerank --weights")
    add("images", nargs="*", metavar="IMAGE", help="a file, or - for standard input")
    add("--id", action="append", default=[], help="query with a stored image")
    add("-k", type=int, default=10, metavar="N", help="how many hits (10)")
    add("--box", type=_box, metavar="L,T,R,B", help="query with this part of the picture, in pixels")
    add("--like", action="append", metavar="ID_OR_IMAGE", help="mark an example as relevant")
    add("--unlike", action="append", metavar="ID_OR_IMAGE", help="mark an example as irrelevant")
    add("--feedback", default="default", metavar="NAME", help="default, or Wu et al.'s dem, em, sp or wrf")
    add("--where", action="append", type=_condition, default=[], help="as in 'tag=a,b' or 'year>=2020'")
    add("--folder", help="only images under this subfolder")
    add("--within", metavar="FILE", help="only the ids that this file lists, one a line")
    add("--max-distance", type=float, metavar="D", help="only hits this near")
    add("--exact", action="store_true", help="scan every profile, even in a large index")
    add("--json", dest="format", action="store_const", const="json", help="one object per hit per line")
    add("--paths", dest="format", action="store_const", const="paths", help="one path per line")
    add("-0", "--null", dest="format", action="store_const", const="null", help="paths for xargs -0")
    add("--sheet", metavar="OUT.png", help="also save a contact sheet")
    add("--why", action="store_true", help="on the sheet, shade what the query's model rejects")

    add = command(upkeep.info, "index", shared="--json")
    add("--failures", action="store_true", help="list the files that could not be read")
    command(upkeep.verify, "index")
    command(upkeep.compact, "index")
    command(upkeep.backup, "index", "target")
    command(upkeep.export, "index", "target")

    add = command(upkeep.prototypes, "index")
    add("--select", type=int, metavar="N", help="choose N, with the ids' top folders as classes")
    add("--by", choices=["systematic", "class", "random"], default="systematic", help="how to choose")
    add("--use", action="append", metavar="ID", help="name a prototype")
    add("--freeze", action="store_true", help="keep the current ones, and so every profile")
    add("--redraw", action="store_true", help="draw new ones, and let the index re-fit itself again")

    add = command(query.duplicates, "index", shared="--json")
    add("--threshold", type=float, default=1.0, help="0 for exact copies only, 2 for loose ones (1)")

    add = command(build.evaluate, "folder", shared="--method --rerank --weights --json")
    add("--preset", action="append", metavar="NAME", help=f"repeat to compare: {PRESETS}")
    add("-k", type=int, metavar="N", help="default: the median size of a class, up to 20")

    add = command(query.serve, "index", shared="--weights")
    add("--port", type=int, default=0, help="on loopback; default: any free one")
    return top


_SHARED: dict[str, dict[str, Any]] = {
    "--json": {"action": "store_true", "help": "print JSON"},
    "--weights": {"metavar": "FOLDER", "help": "read DINOv2's model.safetensors here, and download nothing"},
    "--method": {"choices": ["ranking", "euclidean", "cosine"], "help": "default: the preset's"},
    "--rerank": {"action": argparse.BooleanOptionalAction, "help": "default: the preset's"},
}


def _box(text: str) -> list[float]:
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected left,top,right,bottom; got {text!r}") from None


def _condition(text: str) -> tuple[str, str, Any]:
    """A shell has no types, so `year=2024` matches the number and the string."""
    found = re.fullmatch(r"\s*([^!<>=]+?)\s*(!=|>=|<=|==?|>|<)\s*(.*)", text, re.DOTALL)
    if not found:
        raise argparse.ArgumentTypeError(
            f"expected a field, one of {' '.join(_OPERATORS)} and a value: {text!r}"
        )
    field, operator, value = found[1], _OPERATORS[found[2].replace("==", "=")], found[3]
    if operator in ("$in", "$nin"):
        parts = {value, *map(str.strip, value.split(","))}
        return field, operator, [*parts, *map(_typed, parts)]
    return field, operator, value if field == "date" else _typed(value)


def _typed(text: str) -> Any:
    with suppress(ValueError):
        value = json.loads(text, parse_constant=str)
        if not isinstance(value, list | dict) and value not in (float("inf"), -float("inf")):
            return value
    return text
