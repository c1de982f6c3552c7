"""Declaring commands, and the options that several of them share."""

import argparse
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NoReturn, TypeAlias

from cloudindex.cli.output import say

# Each of these modules has a `declare(commands)`, and imports nothing heavy until a command runs.
MODULES = ("build", "query", "copies", "labels", "serve", "evaluate", "upkeep")
PRESETS = (
    "texture (default), neural, semantic, svdd, mahalanobis, svdd-colour, mahalanobis-colour or centroid"
)

AddArgument: TypeAlias = Callable[..., object]

_SHARED: dict[str, dict[str, Any]] = {
    "--json": {"action": "store_true", "help": "print JSON"},
    "--weights": {"metavar": "FOLDER", "help": "read the preset's network here, and download nothing"},
    "--method": {"choices": ["ranking", "euclidean", "cosine"], "help": "in place of the preset's distance"},
    "--rerank": {
        "action": argparse.BooleanOptionalAction,
        "help": "re-order the nearest hits; default: the preset's",
    },
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"{self.prog}: {message:.400}; see {self.prog} --help")
        self.exit(2)


class _Command(_Parser):
    """Lets options stand between the index and the images."""

    _parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._parsing:
            return super().parse_known_args(args, namespace)
        self._parsing = True
        return self.parse_known_intermixed_args(args, namespace)


class _Version(argparse.Action):
    """Looks the version up only when asked, since that takes a tenth of a query's time."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"cloudindex {version('cloudindex')}")
        parser.exit()


class Commands:
    def __init__(self, top: argparse.ArgumentParser) -> None:
        self._parsers = top.add_subparsers(required=True, metavar="COMMAND", parser_class=_Command)

    def add(self, run: Callable[..., int | None], *paths: str, shared: Iterable[str] = ()) -> AddArgument:
        """Declare a command with the name and docstring of `run`. Returns its `add_argument`."""
        command = self._parsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        for name in paths:
            command.add_argument(name, metavar=name.upper())
        listed_last = command.add_argument_group("more options")
        for flag in shared:
            listed_last.add_argument(flag, **_SHARED[flag])
        return command.add_argument


def parser() -> argparse.ArgumentParser:
    start = "Start with `cloudindex build FOLDER INDEX`, and then `cloudindex query INDEX IMAGE`."
    top = _Parser(prog="cloudindex", description=f"Find images like this one. {start}")
    top.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = Commands(top)
    for name in MODULES:
        import_module(f"cloudindex.cli.{name}").declare(commands)
    return top


def numbers(text: str) -> list[float]:
    """The type of an argument such as `10,20,300,200`."""
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers with commas between; got {text!r}") from None
