"""Reading and augmenting images, and iterators over them. Also available as `mx.img`."""

from graphc.image import detection, image
from graphc.image import detection as det
from graphc.image.detection import *
from graphc.image.image import *

__all__ = ["det", "detection", "image"]
__all__ += image.__all__
__all__ += detection.__all__
