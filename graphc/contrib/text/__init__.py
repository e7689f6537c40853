"""Vocabularies, and word vectors from files."""

from graphc.contrib.text import embedding, utils, vocab

__all__ = ["embedding", "utils", "vocab"]
