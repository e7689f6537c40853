"""Datasets of text, and a sampler for them."""

from graphc.gluon.contrib.data import sampler, text
from graphc.gluon.contrib.data.sampler import IntervalSampler

__all__ = ["IntervalSampler", "sampler", "text"]
