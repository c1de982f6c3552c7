"""Relevance feedback: Discriminant-EM and what it is compared with."""
