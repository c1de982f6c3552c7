"""`with` blocks whose clean-up no Ctrl-C can skip.

Python raises KeyboardInterrupt, or whatever another signal's handler raises, as a Python function starts,
after a call, and at the top of a loop. So an `__exit__` that is written in Python can be cut off before its
first line, and that of `contextlib.contextmanager` is. One that is written in C, like a lock's or a file's,
can't. The rules for code that holds anything are therefore:

- Hold locks and files in `with` statements, and never through `acquire` and `release`.
- Make the first call in a `finally` the one that matters, or make it safe to repeat, and repeat it.
- Wrap such code in `scope`, and not in `contextmanager`.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import wraps
from operator import attrgetter
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")


class Delegated(property):
    """A method that is another object's. Its getter finds that method, and Python then calls it directly."""

    def __call__(self, instance: Any, *arguments: Any) -> Any:
        """Serve `ExitStack`, which looks methods up on the class."""
        return self.__get__(instance)(*arguments)


class _Scope(io.IOBase):
    """Steps a generator from C code alone. A file's `__exit__` is C code that calls `close`."""

    __enter__: Any = Delegated(attrgetter("generator.__next__"))

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        self.close = generator.close  # type: ignore[method-assign]


def scope(function: Callable[P, Iterator[T]]) -> Callable[P, AbstractContextManager[T]]:
    """Like `contextmanager`, but the generator's clean-up is as sure to run as if it were written in place.

    The generator is closed at its `yield` however the block ends. So it can't see the block's exceptions,
    and must clean up in `with` or `finally`.
    """

    @wraps(function)
    def start(*arguments: P.args, **options: P.kwargs) -> AbstractContextManager[T]:
        return cast(AbstractContextManager[T], _Scope(function(*arguments, **options)))

    return start
