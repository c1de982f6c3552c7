"""Clouds to models, and the dissimilarities between them."""
