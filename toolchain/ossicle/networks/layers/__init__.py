"""The layers that networks are built from. Each is one operator in the exported graph."""

from ossicle.networks.layers.base import Layer
from ossicle.networks.layers.convolution import Conv, TimeConv
from ossicle.networks.layers.elementwise import Activation, Add, ChunkMax, Film, RmsNorm
from ossicle.networks.layers.recurrent import Gru, Lstm
from ossicle.networks.layers.scan import SelectiveScan
from ossicle.networks.layers.shape import Concat, Reshape, Slice, Upsample

__all__ = [
    "Activation",
    "Add",
    "ChunkMax",
    "Concat",
    "Conv",
    "Film",
    "Gru",
    "Layer",
    "Lstm",
    "Reshape",
    "RmsNorm",
    "SelectiveScan",
    "Slice",
    "TimeConv",
    "Upsample",
]
