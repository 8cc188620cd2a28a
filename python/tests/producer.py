"""A DLPack producer with every field in the test's hands, and CUDA streams with no framework."""

import ctypes as c

import numpy as np

import stitch_ffi


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("dtype", c.c_uint8 * 4),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Legacy(c.Structure):
    _fields_ = (("tensor", Tensor), ("manager", c.c_void_p), ("deleter", c.c_void_p))


class Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    )


Destructor = c.CFUNCTYPE(None, c.c_void_p)
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, Destructor)(
    ("PyCapsule_New", c.pythonapi)
)
LEGACY, VERSIONED = b"dltensor", b"dltensor_versioned"
F32 = (2, 32, 1, 0)
EXPORTED = {}


@Destructor
def release(capsule):
    del EXPORTED[capsule]


def sizes(values):
    return (c.c_int64 * len(values))(*values) if values else None


class Producer:
    """Describes `memory`, a NumPy array or a stitch_ffi.Array, or with None no memory at all."""

    def __init__(self, memory, shape, strides=None, *, offset=0, flags=0, major=1, dtype=F32):
        self.memory, self.streams, self.major = memory, [], major
        on_host = not isinstance(memory, stitch_ffi.Array)
        data = None if memory is None else memory.ctypes.data if on_host else memory.address
        self.device = (1, 0) if on_host else memory.__dlpack_device__()
        self.sizes = sizes(shape), sizes(strides)
        tensor = Tensor(data, self.device, len(shape), dtype, *self.sizes, offset)
        self.managed = (
            Versioned((major, 0), flags=flags, tensor=tensor) if major else Legacy(tensor)
        )

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, **more):
        if more and not self.major:
            raise TypeError("unexpected keyword argument")
        self.streams.append(stream)
        name = VERSIONED if self.major else LEGACY
        capsule = new_capsule(c.addressof(self.managed), name, release)
        EXPORTED[id(capsule)] = self
        return capsule


def on_gpu(values, **options):
    host = np.asarray(values, np.float32)
    return Producer(stitch_ffi.to_device(host, "cuda"), host.shape, **options)


class Stream:
    """Of the first GPU's primary context. It does not wait for the default stream."""

    def __init__(self):
        self.driver, context, stream = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p()
        self.call("cuDevicePrimaryCtxRetain", c.byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)
        self.call("cuStreamCreate", c.byref(stream), 1)
        self.handle = stream.value

    def call(self, name, *args):
        assert getattr(self.driver, name)(*args) == 0, name

    def __cuda_stream__(self):
        return 0, self.handle

    def close(self):
        self.call("cuStreamSynchronize", c.c_void_p(self.handle))
        self.call("cuStreamDestroy_v2", c.c_void_p(self.handle))
        self.call("cuCtxPopCurrent_v2", c.byref(c.c_void_p()))
        self.call("cuDevicePrimaryCtxRelease_v2", 0)
