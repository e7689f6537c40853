"""Another name for `mx.io`, which scripts import from."""

from graphc.io import *
