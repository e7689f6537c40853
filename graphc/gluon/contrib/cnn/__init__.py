"""Deformable convolutions."""

from graphc.gluon.contrib.cnn import conv_layers
from graphc.gluon.contrib.cnn.conv_layers import DeformableConvolution, ModulatedDeformableConvolution

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution", "conv_layers"]
