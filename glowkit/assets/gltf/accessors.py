"""A glTF's accessors as arrays, however they are stored: strided, sparse or compressed."""

import DracoPy
import numpy as np
from numpy.typing import NDArray

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.gltf import meshopt
from glowkit.assets.gltf.buffers import read_buffer
from glowkit.assets.gltf.document import GltfDocument, Json, extension
from glowkit.assets.gltf.storage import COMPONENT_TYPES, WIDTHS
from glowkit.core.errors import AssetError


def decoded_bytes(document: GltfDocument) -> int:
    """About what reading everything would take, known from the JSON alone."""
    accessors = sum(4 * int(a["count"]) * WIDTHS[a["type"]] for a in document.items("accessors"))
    compressed = (
        extension(view, name)
        for view in document.items("bufferViews")
        for name in meshopt.EXTENSIONS
    )
    return max(accessors, sum(int(c["count"]) * int(c["byteStride"]) for c in compressed if c))


class Accessors:
    """Arrays are (count, width) float32, with normalised integers scaled, unless said otherwise."""

    def __init__(self, document: GltfDocument, asset: AssetFile) -> None:
        self._document = document
        self._buffers = [read_buffer(document, asset, each) for each in document.items("buffers")]
        self._views: dict[int, memoryview] = {}
        self._floats: dict[int, NDArray] = {}

    def view(self, index: int) -> memoryview:
        if index not in self._views:
            view = self._document.items("bufferViews")[index]
            if packed := next(filter(None, (extension(view, n) for n in meshopt.EXTENSIONS)), None):
                data = memoryview(meshopt.decode_view(packed, self._buffers[packed["buffer"]]))
            else:
                data = memoryview(self._buffers[view["buffer"]])[view.get("byteOffset") or 0 :]
            self._views[index] = data[: view["byteLength"]]
        return self._views[index]

    def floats(self, index: int) -> NDArray:
        if index not in self._floats:
            self._floats[index] = self._as_floats(index, self._stored(index))
        return self._floats[index]

    def geometry(self, primitive: Json) -> tuple[dict[str, NDArray], NDArray]:
        """A primitive's attributes, and its (count,) integer indices."""
        draco = extension(primitive, "KHR_draco_mesh_compression")
        packed = draco.get("attributes", {})
        attributes = {
            name: self.floats(index)
            for name, index in primitive["attributes"].items()
            if name not in packed
        }
        if draco:
            try:
                mesh = DracoPy.decode(bytes(self.view(draco["bufferView"])))
            except (DracoPy.FileTypeException, DracoPy.EncodingFailedException) as error:
                raise AssetError("unreadable", f"damaged Draco data: {error}") from error
            for name, unique_id in packed.items():
                stored = mesh.get_attribute_by_unique_id(unique_id)["data"]
                attributes[name] = self._as_floats(primitive["attributes"][name], stored)
            return attributes, mesh.faces.ravel()
        if primitive.get("indices") is None:
            return attributes, np.arange(len(attributes["POSITION"]))
        return attributes, self._stored(primitive["indices"]).ravel()

    def _as_floats(self, index: int, stored: NDArray) -> NDArray:
        accessor = self._document.items("accessors")[index]
        values = stored.astype(np.float32)
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(COMPONENT_TYPES[accessor["componentType"]]).max, -1)
        return values

    def _stored(self, index: int) -> NDArray:
        accessor = self._document.items("accessors")[index]
        component, width = accessor["componentType"], WIDTHS[accessor["type"]]
        if accessor.get("bufferView") is None or not accessor["count"]:
            values = np.zeros((accessor["count"], width), COMPONENT_TYPES[component])
        else:
            values = self._rows(accessor, accessor["count"], width, component)
        if sparse := accessor.get("sparse"):
            where = sparse["indices"]
            rows = self._rows(where, sparse["count"], 1, where["componentType"]).ravel()
            values = values.copy()
            values[rows] = self._rows(sparse["values"], sparse["count"], width, component)
        return values

    def _rows(self, place: Json, count: int, width: int, component: int) -> NDArray:
        dtype = np.dtype(COMPONENT_TYPES[component])
        stride = self._document.items("bufferViews")[place["bufferView"]].get("byteStride")
        return np.ndarray(
            (count, width),
            dtype,
            self.view(place["bufferView"]),
            offset=place.get("byteOffset") or 0,
            strides=(stride or width * dtype.itemsize, dtype.itemsize),
        )
