"""Call the Open Image Denoise library that comes with Blender.

Cycles would denoise only a render's sum, with that render's guides, at an exposure of its own.
"""

from contextlib import ExitStack
from ctypes import CDLL, byref, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError

# From oidn.h. For each function: its result, then its arguments.
FASTEST_DEVICE, CPU_DEVICE = 0, 1
FLOAT3_FORMAT, BALANCED_QUALITY, OUT_OF_MEMORY_ERROR = 3, 5, 4
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "oidnNewDevice": (c_void_p, c_int),
    "oidnSetDeviceBool": (None, c_void_p, c_char_p, c_bool),
    "oidnSetDeviceInt": (None, c_void_p, c_char_p, c_int),
    "oidnCommitDevice": (None, c_void_p),
    "oidnGetDeviceError": (c_int, c_void_p, c_void_p),
    "oidnNewBuffer": (c_void_p, c_void_p, c_size_t),
    "oidnWriteBuffer": (None, c_void_p, c_size_t, c_size_t, c_void_p),
    "oidnReadBuffer": (None, c_void_p, c_size_t, c_size_t, c_void_p),
    "oidnReleaseBuffer": (None, c_void_p),
    "oidnNewFilter": (c_void_p, c_void_p, c_char_p),
    "oidnSetFilterImage": (None, c_void_p, c_char_p, c_void_p, c_int, *[c_size_t] * 5),
    "oidnSetFilterBool": (None, c_void_p, c_char_p, c_bool),
    "oidnSetFilterInt": (None, c_void_p, c_char_p, c_int),
    "oidnSetFilterFloat": (None, c_void_p, c_char_p, c_float),
    "oidnCommitFilter": (None, c_void_p),
    "oidnExecuteFilter": (None, c_void_p),
    "oidnReleaseFilter": (None, c_void_p),
}
# References are shown at a fixed exposure. Left to choose one, the denoiser brightens a mostly
# dark image until its lit parts are off the scale.
EXPOSURE = 1.0


def denoise(colour: Floats, albedo: Floats, normal: Floats, *, gpu: bool, threads: int) -> Floats:
    """All are (height, width, 3). The two guides are taken to be free of noise."""
    oidn, device = _library(), _device(gpu, threads)
    height, width, _ = colour.shape
    result = np.empty(colour.shape, np.float32)
    with ExitStack() as stack:
        network = oidn.oidnNewFilter(device, b"RT")
        stack.callback(oidn.oidnReleaseFilter, network)
        images = {b"color": colour, b"albedo": albedo, b"normal": normal, b"output": result}
        for name, image in images.items():
            pixels = np.ascontiguousarray(image, np.float32)
            buffer = oidn.oidnNewBuffer(device, pixels.nbytes)
            _check(device)
            stack.callback(oidn.oidnReleaseBuffer, buffer)
            oidn.oidnWriteBuffer(buffer, 0, pixels.nbytes, pixels.ctypes.data)
            oidn.oidnSetFilterImage(network, name, buffer, FLOAT3_FORMAT, width, height, 0, 0, 0)
        oidn.oidnSetFilterBool(network, b"hdr", True)
        oidn.oidnSetFilterBool(network, b"cleanAux", True)
        oidn.oidnSetFilterInt(network, b"quality", BALANCED_QUALITY)
        oidn.oidnSetFilterFloat(network, b"inputScale", EXPOSURE)
        oidn.oidnCommitFilter(network)
        oidn.oidnExecuteFilter(network)
        oidn.oidnReadBuffer(buffer, 0, result.nbytes, result.ctypes.data)
        _check(device)
    return result


@cache
def _library() -> CDLL:
    folder = Path(bpy.utils.resource_path("LOCAL")).parent / "lib"
    file = next(folder.glob("libOpenImageDenoise.*"), None)
    if file is None:
        raise GlowkitError(f"{folder} lacks Open Image Denoise: install bpy from its wheel")
    library = CDLL(str(file))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@cache
def _device(gpu: bool, threads: int) -> int:
    oidn = _library()
    device = oidn.oidnNewDevice(FASTEST_DEVICE if gpu else CPU_DEVICE)
    _check(device)
    oidn.oidnSetDeviceInt(device, b"numThreads", threads)
    # Every Blender on a machine would pin itself to the same first cores.
    oidn.oidnSetDeviceBool(device, b"setAffinity", False)
    oidn.oidnCommitDevice(device)
    _check(device)
    return device


def _check(device: int | None) -> None:
    message = c_char_p()
    if code := _library().oidnGetDeviceError(device, byref(message)):
        kind = MemoryError if code == OUT_OF_MEMORY_ERROR else RuntimeError
        raise kind(f"Open Image Denoise: {(message.value or b'').decode()}")
