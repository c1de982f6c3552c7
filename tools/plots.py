"""Saving the figures that the docs show."""

from pathlib import Path

import matplotlib.pyplot as plt

FIGURES = Path(__file__).parent.parent / "docs" / "figures"


def save(name: str) -> None:
    FIGURES.mkdir(exist_ok=True)
    plt.savefig(FIGURES / name, dpi=80, bbox_inches="tight")
    plt.close()
