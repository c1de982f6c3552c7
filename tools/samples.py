"""Write a folder of sample pictures, cut from the photographs that scikit-learn ships.

They are under CC BY 2.0, with credits in scikit-learn's datasets/images/README.txt.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image


def write_samples(folder: Path) -> None:
    for name in ("china", "flower"):
        (folder / name).mkdir(parents=True, exist_ok=True)
        photo = load_sample_image(f"{name}.jpg")
        for row, column in np.ndindex(5, 6):
            top, left = 70 * row, 88 * column
            Image.fromarray(photo[top : top + 146, left : left + 200]).save(
                folder / name / f"{row}{column}.jpg"
            )


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
