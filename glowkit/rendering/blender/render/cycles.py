"""Drive Cycles and the Open Image Denoise library that comes with it, and get pixels as arrays.

glowkit calls the denoiser itself. Cycles can denoise only the sum of a render's layers, and
chooses its own guides and exposure.
"""

from contextlib import ExitStack
from ctypes import CDLL, byref, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.geometry.cameras import Y_UP_TO_Z_UP, Camera, Crop
from glowkit.rendering.blender.render.passes import GLOW_GROUP
from glowkit.rendering.jobs import DeviceChoice

bpy.utils.expose_bundled_modules()
import OpenImageIO  # noqa: E402

GPU_BACKENDS = ("OPTIX", "CUDA", "HIP", "ONEAPI", "METAL")
MAP_PASSES = ("diffuse_color", "glossy_color", "normal", "position", "material_index")
MOST_BOUNCES = 6
# Most of the error that denoising leaves is in a few pixels: edges, glints and creases. Those that
# are noisier than the threshold get several times the samples. Cycles checks every 16 samples.
NOISE_THRESHOLD, NOISY_PIXEL_FACTOR, SAMPLES_PER_CHECK = 0.12, 4, 16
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


class Cycles:
    def __init__(
        self, scene: bpy.types.Scene, device: DeviceChoice, threads: int, scratch: Path
    ) -> None:
        self._scene = scene
        self.device = _choose_device(scene, device)
        scene.camera = bpy.data.objects.new("camera", bpy.data.cameras.new("camera"))
        scene.camera.data.type = "ORTHO"
        scene.collection.objects.link(scene.camera)

        render = scene.render
        render.engine = "CYCLES"
        # With a limit of one thread, Blender's scheduler busy-waits on the other cores.
        render.threads_mode, render.threads = "FIXED", max(threads, 2)
        render.film_transparent = True
        render.use_persistent_data = True
        render.use_border = render.use_crop_to_border = True
        render.use_compositing = render.use_sequencer = False
        render.filepath = str(scratch / "render.exr")
        render.image_settings.file_format = "OPEN_EXR_MULTILAYER"
        render.image_settings.color_depth = "32"
        render.image_settings.exr_codec = "NONE"

        cycles = scene.cycles
        cycles.pixel_filter_type = "BOX"
        cycles.use_auto_tile = cycles.use_denoising = False
        # Clamping is not linear, so the layers would no longer add up.
        cycles.sample_clamp_direct = cycles.sample_clamp_indirect = 0
        cycles.caustics_reflective = False
        cycles.diffuse_bounces, cycles.glossy_bounces, cycles.transmission_bounces = 1, 2, 4
        cycles.max_bounces, cycles.transparent_max_bounces = MOST_BOUNCES, 32
        # In map mode every surface is opaque or clear, and the clear ones must not count.
        scene.view_layers[0].pass_alpha_threshold = 0.5

    def prepare_for_light(self, samples: int, *, seed: int, several_lamps: bool) -> None:
        self._prepare(samples, maps=False)
        cycles = self._scene.cycles
        cycles.seed = seed
        # The tree picks the lamps that face a surface. With one light it only costs time.
        cycles.use_light_tree = several_lamps
        if samples >= SAMPLES_PER_CHECK:
            cycles.use_adaptive_sampling, cycles.adaptive_threshold = True, NOISE_THRESHOLD
            # Cycles checks only once the index of a pixel's last sample is above this minimum.
            cycles.adaptive_min_samples = samples - 2
            cycles.samples = samples * NOISY_PIXEL_FACTOR

    def prepare_for_maps(self) -> None:
        """One ray a pixel, which Cycles sends through the centre."""
        self._prepare(1, maps=True)

    def render(self, camera: Camera, resolution: int, crop: Crop) -> dict[str, Floats]:
        """The passes by Cycles' names. Each is linear, (height, width, channels), top row first."""
        scene, render = self._scene, self._scene.render
        scene.camera.matrix_world = Matrix(Y_UP_TO_Z_UP @ camera.camera_to_world)
        scene.camera.data.ortho_scale = camera.frame_size
        render.resolution_x = render.resolution_y = resolution
        # Blender rounds the border down to pixels; the quarter keeps float error from losing one.
        bottom = resolution - crop.top - crop.height
        render.border_min_x, render.border_max_x, render.border_min_y, render.border_max_y = (
            (edge + 0.25) / resolution
            for edge in (crop.left, crop.left + crop.width, bottom, bottom + crop.height)
        )
        bpy.ops.render.render(write_still=True, scene=scene.name)
        return _read_passes(render.filepath)

    def _prepare(self, samples: int, *, maps: bool) -> None:
        cycles, layer = self._scene.cycles, self._scene.view_layers[0]
        cycles.samples, cycles.seed = samples, 0
        cycles.use_adaptive_sampling = cycles.use_light_tree = False
        cycles.max_bounces = 0 if maps else MOST_BOUNCES
        layer.use_pass_emit = True
        for name in MAP_PASSES:
            setattr(layer, f"use_pass_{name}", maps)
        layer.cycles.denoising_store_passes = not maps
        for group in list(layer.lightgroups):
            layer.lightgroups.remove(group)
        if not maps:
            layer.lightgroups.add(name=GLOW_GROUP)
            for placed in self._scene.objects:
                if placed.type == "MESH":
                    placed.lightgroup = GLOW_GROUP
        # With persistent data, Cycles does not notice changes to its own settings.
        self._scene.update_tag()


def denoise(colour: Floats, albedo: Floats, normal: Floats, *, gpu: bool, threads: int) -> Floats:
    """All images are (height, width, 3). The albedo and normal guides must be free of noise."""
    oidn, device = _oidn(), _oidn_device(gpu, threads)
    height, width, _ = colour.shape
    result = np.empty(colour.shape, np.float32)
    with ExitStack() as stack:
        network = oidn.oidnNewFilter(device, b"RT")
        stack.callback(oidn.oidnReleaseFilter, network)
        images = {b"color": colour, b"albedo": albedo, b"normal": normal, b"output": result}
        for name, image in images.items():
            pixels = np.ascontiguousarray(image, np.float32)
            buffer = oidn.oidnNewBuffer(device, pixels.nbytes)
            _check_oidn(device)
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
        _check_oidn(device)
    return result


def _choose_device(scene: bpy.types.Scene, choice: DeviceChoice) -> str:
    if choice != "cpu":
        preferences = bpy.context.preferences.addons["cycles"].preferences
        built = {backend[0] for backend in preferences.get_device_types(bpy.context)}
        for backend in (backend for backend in GPU_BACKENDS if backend in built):
            devices = preferences.get_devices_for_type(backend)
            if gpu := next((device for device in devices if device.type == backend), None):
                preferences.compute_device_type = backend
                for device in preferences.devices:
                    device.use = device.id == gpu.id
                scene.cycles.device = "GPU"
                return f"{backend}: {gpu.name}"
        if choice == "gpu":
            raise GlowkitError("render.device is gpu, but Cycles finds no GPU that it can use")
    return "CPU"


def _read_passes(path: str) -> dict[str, Floats]:
    image = OpenImageIO.ImageInput.open(path)
    channels = image.spec().channelnames
    pixels = np.nan_to_num(image.read_image("float"), copy=False, posinf=0, neginf=0)
    image.close()
    # Channels are named "ViewLayer.Combined.R", and those of a pass lie side by side, in order.
    names = [channel.split(".")[-2] for channel in channels]
    return {
        name: pixels[..., names.index(name) : names.index(name) + names.count(name)]
        for name in set(names)
    }


@cache
def _oidn() -> CDLL:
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
def _oidn_device(gpu: bool, threads: int) -> int:
    oidn = _oidn()
    device = oidn.oidnNewDevice(FASTEST_DEVICE if gpu else CPU_DEVICE)
    _check_oidn(device)
    oidn.oidnSetDeviceInt(device, b"numThreads", threads)
    # Every Blender on a machine would pin itself to the same first cores.
    oidn.oidnSetDeviceBool(device, b"setAffinity", False)
    oidn.oidnCommitDevice(device)
    _check_oidn(device)
    return device


def _check_oidn(device: int | None) -> None:
    message = c_char_p()
    if code := _oidn().oidnGetDeviceError(device, byref(message)):
        kind = MemoryError if code == OUT_OF_MEMORY_ERROR else RuntimeError
        raise kind(f"Open Image Denoise: {(message.value or b'').decode()}")
