"""Finding a network's published files, in a folder or on Hugging Face, and checking them."""

import logging
import os
from pathlib import Path

from cloudindex.errors import UnavailableError, VersionError
from cloudindex.networks.network import Network

logger = logging.getLogger(__name__)


def chosen_folder(weights: str | None) -> Path | None:
    """The folder named by `weights`, or else by CLOUDINDEX_WEIGHTS. None stands for Hugging Face."""
    folder = weights or os.environ.get("CLOUDINDEX_WEIGHTS")
    return Path(folder).expanduser() if folder else None


def locate(network: Network, folder: Path | None) -> dict[str, Path]:
    """The path of each of the network's files, by name. Without a folder, they are downloaded.

    One folder can serve several networks, from subfolders that have their names.
    """
    if folder is None:
        return _download(network)
    if os.path.isdir(folder / network.name):
        folder /= network.name
    return {name: folder / name for name in network.files}


def check(network: Network, files: dict[str, Path]) -> None:
    """Raise unless every file can be read, and is the published one."""
    import hashlib

    for name, path in files.items():
        remedy = f"download {name} from https://huggingface.co/{network.repository}/tree/{network.revision}"
        try:
            with path.open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise UnavailableError(f"can't read {path} ({error.strerror}): {remedy}") from None
        if found != network.files[name]:
            raise VersionError(
                f"{path} holds other weights (SHA-256 {found[:12]}) than those of {network.name} "
                f"({network.files[name][:12]}): replace it, and {remedy}"
            )


def _download(network: Network) -> dict[str, Path]:
    """Fetch the files. Hugging Face's client keeps them, and draws a progress bar on a terminal."""
    from huggingface_hub import hf_hub_download

    logger.info("fetching %s (%d MB) from Hugging Face", network.repository, network.megabytes)
    try:
        return {
            name: Path(hf_hub_download(network.repository, name, revision=network.revision))
            for name in network.files
        }
    except Exception as error:  # The client passes on the errors of its HTTP library.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise UnavailableError(
            f"can't download {network.repository} ({cause}): it needs a connection to huggingface.co "
            f"once and {network.megabytes} MB of disk, or name a folder that holds its "
            f"{' and '.join(network.files)} with --weights or weights="
        ) from error
