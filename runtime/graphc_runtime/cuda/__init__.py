"""NVIDIA's driver: devices, their memory, streams and kernels. `cuda-bindings` is imported on first use."""

from graphc_runtime.cuda.devices import Device, Memory, device, device_count
from graphc_runtime.cuda.driver import CudaError, NoDeviceError, OutOfMemoryError, simulated
from graphc_runtime.cuda.modules import Kernel, Module
from graphc_runtime.cuda.streams import Event, Graph, Stream

__all__ = [
    "CudaError",
    "Device",
    "Event",
    "Graph",
    "Kernel",
    "Memory",
    "Module",
    "NoDeviceError",
    "OutOfMemoryError",
    "Stream",
    "device",
    "device_count",
    "simulated",
]
