"""The operators of object detectors. Importing this package registers them."""

from graphc._ops.detection import box_operators, multibox, proposal, region_pooling  # noqa: F401
