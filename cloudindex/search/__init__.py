"""Profiles to hits: shortlists, filters, re-ranking, regions and duplicates."""
