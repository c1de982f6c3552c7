"""LMDB, its records and the files around it."""
