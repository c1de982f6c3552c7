"""Backward selection of 10 Gabor filters from the bank of 48 (Lai et al., section 4.1.1).

The criterion is the precision of Mahalanobis ranking. It is measured on Outex surfaces and steel
defects, so the VisTex textures of Table 1 play no part in the choice.
"""

import numpy as np

from cloudindex.arrays import Array
from cloudindex.clouds.gabor import AREA, BANK, gabor_cloud
from cloudindex.evaluation.measures import precision, relevance
from cloudindex.images.decode import decode
from tools.datasets import files_of, labels_of

PER_CLASS = 8


def scores_without_each(clouds: Array, labels: Array) -> Array:
    """Dropping feature f lowers eq. 9 by (P d)[f]**2 / P[f, f], where P is the inverse covariance."""
    means = clouds.mean(axis=1)
    covariances = np.array([np.cov(cloud.T) for cloud in clouds]) + 1e-12 * np.eye(means.shape[1])
    distances = []
    for mean, covariance in zip(means, covariances, strict=True):
        inverses = np.linalg.inv((covariances + covariance) / 2)
        solved = np.einsum("nij,nj->ni", inverses, means - mean)
        distances.append(
            np.vecdot(solved, means - mean)[:, None] - solved**2 / np.einsum("nii->ni", inverses)
        )
    without = np.moveaxis(np.array(distances), 2, 0)
    return np.array([precision(relevance(each, labels, labels), PER_CLASS) for each in without])


def main() -> None:
    sets = []
    for name in ("outex13", "steel"):
        files = files_of(name)
        labels = labels_of(files)
        chosen = np.concatenate(
            [np.flatnonzero(labels == each)[::2][:PER_CLASS] for each in np.unique(labels)]
        )
        clouds = [gabor_cloud(decode(files[each], AREA).pixels, BANK).points for each in chosen]
        sets.append((np.array(clouds, dtype=np.float64), labels[chosen]))
    kept = list(range(len(BANK)))
    while len(kept) > 10:
        scores = sum(len(labels) * scores_without_each(clouds[..., kept], labels) for clouds, labels in sets)
        del kept[int(np.argmax(scores))]
    print(*(BANK[each] for each in kept), sep=",\n")


if __name__ == "__main__":
    main()
