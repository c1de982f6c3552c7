"""The table of parts in docs/architecture.md is true of the package."""

import ast
import re

from tests.conftest import ROOT

PACKAGE = ROOT / "cloudindex"
TABLE = (ROOT / "docs/architecture.md").read_text().partition("| part | job |")[2].partition("\n\n")[0]
ORDER = [name for row in TABLE.splitlines()[2:] for name in re.findall(r"`(\w+)", row.split("|")[1])]
FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in PACKAGE.rglob("*.py")
    if not (path.parent == PACKAGE and path.name.startswith("__"))
}


def rank(module):
    return ORDER.index(module.partition(".")[0])


def imports(module):
    """The package's modules that one imports, anywhere in it."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("cloudindex"):
            for name in (node.module, *(f"{node.module}.{each.name}" for each in node.names)):
                if name.removeprefix("cloudindex.") in FILES:
                    yield name.removeprefix("cloudindex.")


def may_be_used(module, highest, seen):
    """Whether a module stands no later than a rank, or is one of the exceptions and needs nothing later."""
    if rank(module) <= highest or module in seen:
        return True
    excepted = module.startswith("copies.") or module == "regions.windows"
    return excepted and all(may_be_used(each, highest, {module, *seen}) for each in imports(module))


def test_the_table_lists_every_part_and_no_other():
    assert sorted(ORDER) == sorted({module.partition(".")[0] for module in FILES})


def test_a_part_imports_only_those_above_it():
    pairs = [(module, used) for module in FILES for used in imports(module)]
    assert len(pairs) > 500
    assert [(module, used) for module, used in pairs if not may_be_used(used, rank(module), set())] == []


def test_no_private_module_of_pillow_is_used():
    """They change in minor releases, and then no picture can be read."""
    private = re.compile(r"PIL\._|Image\.core|from PIL import .*\b_|image\.(im|_[a-z]+)\b")
    assert [module for module, path in FILES.items() if private.search(path.read_text())] == []
