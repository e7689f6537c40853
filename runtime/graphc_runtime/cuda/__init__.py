"""NVIDIA's driver: devices, their memory, streams and kernels. `cuda-bindings` is imported on first use."""

from graphc_runtime.cuda.devices import Device, Memory, device, device_count, devices_in_use
from graphc_runtime.cuda.driver import CudaError, NoDeviceError, OutOfMemoryError, simulated
from graphc_runtime.cuda.graphs import Call, Graph
from graphc_runtime.cuda.modules import Kernel, Module
from graphc_runtime.cuda.streams import Event, Stream

__all__ = [
    "Call",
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
    "devices_in_use",
    "simulated",
]
