"""What a write did."""

from dataclasses import dataclass, field


@dataclass
class Report:
    added: int = 0
    updated: int = 0  # described again, under an id that was there
    unchanged: int = 0
    moved: int = 0  # recognised by content under a new id
    removed: int = 0
    ignored: int = 0  # files that aren't images
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by id or subfolder
    changes: list[tuple[str, str]] = field(default_factory=list, repr=False)  # ("added", id) and the like

    def record(self, change: str, id: str) -> None:
        setattr(self, change, getattr(self, change) + 1)
        self.changes.append((change, id))

    def __str__(self) -> str:
        counts = {name: getattr(self, name) for name in ("added", "updated", "moved", "removed", "unchanged")}
        shown = [
            f"{count} {name}" for name, count in counts.items() if count or name in ("added", "unchanged")
        ]
        others = [f"{self.ignored} other files ignored"] if self.ignored else []
        return ", ".join([*shown, f"{len(self.skipped)} skipped", *others])
