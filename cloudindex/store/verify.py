"""Checking that the tables agree with each other."""

import numpy as np

from cloudindex.store import records
from cloudindex.store.view import View


def disagreements(view: View) -> list[str]:
    rows, ids = view.column(records.ID_COLUMN)
    problems = [
        f"the records of {id!r} disagree"
        for row, id in zip(rows.tolist(), ids, strict=True)
        if view.find(id) != row or view.entry(row).id != id
    ]
    tables = {
        "ids": sorted(view.drawn(len(rows) + 1)),
        "entries": [int.from_bytes(key) for key, _ in view.scan(records.ENTRIES)],
        "models": [int.from_bytes(key) for key, _ in view.scan(records.DESCRIPTIONS)],
        "profiles": [row for numbers, _ in view.blocks(records.WHOLE) for row in numbers.tolist()],
    }
    if view.state.recipe["regions"]:
        numbers = [each for numbers, _ in view.blocks(records.PARTS) for each in numbers.tolist()]
        tables["windows"] = [
            each // records.WINDOWS_PER_IMAGE for each in numbers[:: records.WINDOWS_PER_IMAGE]
        ]
    if len(rows):
        view.fit()
    return problems + [
        f"its {name} are not those of its {len(rows)} images"
        for name, held in tables.items()
        if not np.array_equal(held, rows)
    ]
