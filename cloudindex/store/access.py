"""Giving new files the owner, group and permissions of those that they replace, copy or serve."""

import logging
import os
import stat
from pathlib import Path

from cloudindex.store import platforms

PRIVATE = 0o700  # of a folder while it is filled
_ACLS = "system.posix_acl_access", "system.posix_acl_default"

log = logging.getLogger(__name__)


def copy_access(model: Path, target: Path, at_most: int = 0o7777) -> None:
    """Let the same people use `target` as can use `model`, as far as this user and file system allow.

    Its owner can always write to it, so that the copy of a read-only index can be finished. `at_most`
    holds the permissions that it may get. On Windows, files inherit their folder's permissions instead.
    """
    if platforms.WINDOWS:
        return
    wanted = os.stat(model)
    mode = stat.S_IMODE(wanted.st_mode) & at_most | (0o700 if stat.S_ISDIR(wanted.st_mode) else 0o600)
    if not _give(target, wanted.st_uid, wanted.st_gid) and not _give(target, -1, wanted.st_gid):
        mode &= ~0o070 | (mode & 0o007) << 3  # It is in another group, which gets no more than everyone.
    try:
        _copy_acls(model, target)
        os.chmod(target, mode)
    except OSError as error:
        log.warning("%s did not get the permissions of %s: %s", target, model, error.strerror)


def _give(target: Path, owner: int, group: int) -> bool:
    try:
        os.chown(target, owner, group, follow_symlinks=False)
    except OSError as error:
        log.info("%s can't be given to user %d and group %d: %s", target, owner, group, error.strerror)
        return False
    return True


def _copy_acls(model: Path, target: Path) -> None:
    """Copy access control lists. With one, the mode's group bits are a mask, and alone grant too much."""
    if hasattr(os, "listxattr"):
        for name in set(_ACLS) & set(_attributes(model)):
            os.setxattr(target, name, os.getxattr(model, name))


def _attributes(path: Path) -> list[str]:
    try:
        return os.listxattr(path)
    except OSError as error:
        log.debug("%s has no extended attributes: %s", path, error.strerror)
        return []
