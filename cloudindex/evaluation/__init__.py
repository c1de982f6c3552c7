"""Retrieval measures over labelled images."""
