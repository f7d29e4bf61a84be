"""The driver that culet opened, called through ctypes with no part of culet in between."""

import ctypes
from ctypes import c_int, c_size_t, c_uint, c_void_p

from culet import _driver

HOST, DEVICE, ARRAY, UNIFIED = 1, 2, 3, 4  # CUmemorytype
NOT_READY = 600

# The version of a call, by the start of its name; the first match counts.
VERSIONS = {
    "cuMemcpyPeer": 4000,
    "cuMemcpy3DPeer": 4000,
    "cuMem": 3020,
    "cuStreamCreateWithPriority": 5050,
    "cuStreamDestroy": 4000,
    "cuLaunchKernelEx": 11060,
    "cuStreamBeginCapture": 10010,
    "cuThreadExchangeStreamCaptureMode": 10010,
    "cuStreamEndCapture": 10000,
    "cuGraphInstantiateWithFlags": 11040,
    "cuGraph": 10000,
    "cu": 2000,
}


def _structure(name, *fields):
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def _sizes(*names):
    return [(name, c_size_t) for name in names]


def _memory(side):
    return [(f"{side}MemoryType", c_int), *_sizes(f"{side}Host", f"{side}Device", f"{side}Array")]


def _end_2d(side):
    return [*_sizes(f"{side}XInBytes", f"{side}Y"), *_memory(side), *_sizes(f"{side}Pitch")]


def _end_3d(side):
    origin = _sizes(f"{side}XInBytes", f"{side}Y", f"{side}Z", f"{side}LOD")
    return [*origin, *_memory(side), *_sizes(f"{side}Context", f"{side}Pitch", f"{side}Height")]


Copy2D = _structure("Copy2D", *_end_2d("src"), *_end_2d("dst"), *_sizes("WidthInBytes", "Height"))
# CUDA_MEMCPY3D_PEER. In CUDA_MEMCPY3D the two contexts are reserved fields.
Copy3D = _structure(
    "Copy3D", *_end_3d("src"), *_end_3d("dst"), *_sizes("WidthInBytes", "Height", "Depth")
)
LaunchConfig = _structure(
    "LaunchConfig",
    ("grid", c_uint * 3),
    ("block", c_uint * 3),
    ("shared", c_uint),
    ("stream", c_void_p),
    ("attributes", c_void_p),
    ("attribute_count", c_uint),
)


class Driver:
    """Each call is an attribute. Integers are passed as 64 bits, and an error code is raised."""

    def __init__(self):
        self._library = ctypes.CDLL(_driver.driver_path())

    def __getattr__(self, name):
        version = next(number for start, number in VERSIONS.items() if name.startswith(start))
        address = c_void_p()
        self._library.cuGetProcAddress_v2(
            name.encode(), ctypes.byref(address), version, ctypes.c_uint64(0), None
        )
        if not address:
            raise AttributeError(f"the driver has no {name}")
        function = ctypes.CFUNCTYPE(c_int)(address.value)

        def call(*arguments):
            code = function(*(c_size_t(each) if type(each) is int else each for each in arguments))
            if code not in (0, NOT_READY):
                raise RuntimeError(f"{name} gave error {code}")
            return code

        setattr(self, name, call)
        return call

    def create(self, name, *arguments):
        """Return the handle that a call writes to its first argument."""
        handle = c_void_p()
        getattr(self, name)(ctypes.byref(handle), *arguments)
        return handle.value
