"""Every error that cloudindex raises on purpose. A message names the cause and the remedy."""


class CloudIndexError(Exception):
    """The base of the family."""


class ArgumentError(CloudIndexError, ValueError):
    """An argument, a filter or a piece of metadata is not acceptable."""


class UnknownIdError(CloudIndexError, KeyError):
    """No image in the index has this id."""

    __str__ = Exception.__str__  # KeyError would quote the message.


class ImageError(CloudIndexError, ValueError):
    """An image can't be read. It is `transient` if the same bytes might be read on another try."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class FolderError(CloudIndexError):
    """The folder given to `sync` is missing, empty, or not the one that was indexed."""


class IndexNotFoundError(CloudIndexError, FileNotFoundError):
    """There is no index at this path."""


class IndexExistsError(CloudIndexError, FileExistsError):
    """Something is already at the path where an index was to be made."""


class ReadOnlyError(CloudIndexError):
    """The index was not opened for writing, or can't be."""


class BusyError(CloudIndexError):
    """Another writer holds the index."""


class StorageError(CloudIndexError):
    """The disk refused a read or a write."""


class DamagedIndexError(StorageError):
    """The index's files were cut or altered."""


class VersionError(CloudIndexError):
    """The index was made by a format, preset or network that this installation does not have."""


class UnavailableError(CloudIndexError):
    """A feature needs an extra or a download that is missing."""

    @classmethod
    def extra(cls, name: str, feature: str) -> "UnavailableError":
        return cls(
            f"{feature} needs the '{name}' extra: run pip install \".[{name}]\" in cloudindex's source"
        )
