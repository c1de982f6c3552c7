"""Giving back the pages that a build's earlier generations took. LMDB would keep them for later writes."""

import logging
import shutil

from cloudindex.errors import DamagedIndexError, StorageError
from cloudindex.store import folder, platforms
from cloudindex.store.store import Store
from cloudindex.store.view import View

# The free bytes that are worth a copy of the index, and their share of those in use.
LEAST_WASTE, LEAST_WASTE_SHARE = 4 << 20, 0.1
ROOM = 3  # copies that the disk must have room for, so that making one leaves others' writes unharmed

log = logging.getLogger(__name__)


def compact_if_wasteful(store: Store) -> None:
    """Compact an index of which much is free, if the disk has ample room. A failure leaves it as it was."""
    if platforms.WINDOWS:  # There the file is as long as its map, whatever is free.
        return
    used = store.read(_used_bytes)
    data = folder.data_folder(store.path, folder.current_number(store.path)) / folder.DATA
    waste = data.stat().st_size - used
    if waste >= max(LEAST_WASTE, LEAST_WASTE_SHARE * used) and shutil.disk_usage(data).free >= ROOM * used:
        log.info("compacting %s, of which %d bytes are free", store.path, waste)
        try:
            store.compact()
        except DamagedIndexError:
            raise
        except StorageError as error:
            log.info("leaving %s as it is: %s", store.path, error)


def _used_bytes(view: View) -> int:
    counts = view.transaction.stat()
    return int(counts["psize"] * (counts["branch_pages"] + counts["leaf_pages"] + counts["overflow_pages"]))
