"""Read a material's node graph, and add nodes to it."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import bpy
import numpy as np

from glowkit.core.arrays import Floats
from glowkit.rendering.blender.load.textures import Textures

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "ADD": np.add,
    "SUBTRACT": np.subtract,
    "MULTIPLY": np.multiply,
    "MINIMUM": np.minimum,
    "MAXIMUM": np.maximum,
    "LESS_THAN": np.less,
    "GREATER_THAN": np.greater,
    "ROUND": np.rint,
    "MIX": lambda first, second: second,
}
Socket: TypeAlias = bpy.types.NodeSocket


@dataclass(frozen=True)
class Port:
    """A socket, with the group nodes that were entered to reach it."""

    socket: bpy.types.NodeSocket
    groups: tuple[bpy.types.Node, ...] = ()

    @property
    def node(self) -> bpy.types.Node:
        return self.socket.node

    def input(self, key: str | int) -> "Port":
        return Port(self.node.inputs[key], self.groups)

    def first_input(self, *names: str) -> "Port | None":
        return next((self.input(name) for name in names if name in self.node.inputs), None)

    def inputs(self) -> list["Port"]:
        return [Port(socket, self.groups) for socket in self.node.inputs if socket.enabled]

    def origin(self) -> "Port":
        """The output that feeds this input, past reroutes and groups, or else an unlinked input."""
        links = [link for link in self.socket.links if link.is_valid and not link.is_muted]
        if not links:
            return self
        node, output = links[0].from_node, links[0].from_socket
        groups = self.groups
        if node.mute or node.type == "REROUTE":
            onward = [link.from_socket for link in node.internal_links if link.to_socket == output]
            onward += node.inputs[:] if node.type == "REROUTE" else []
        elif node.type == "GROUP":
            inner = node.node_tree.nodes if node.node_tree else []
            ends = [end for end in inner if end.type == "GROUP_OUTPUT" and end.is_active_output]
            onward, groups = _matching(ends[0], output) if ends else [], (*groups, node)
        elif node.type == "GROUP_INPUT" and groups:
            onward, groups = _matching(groups[-1], output), groups[:-1]
        else:
            return Port(output, groups)
        return Port(onward[0], groups).origin() if onward else self

    def upstream(self) -> list["Port"]:
        """Every output that this input depends on, nearest first."""
        found: dict[Port, None] = {}
        waiting = [self]
        while waiting:
            origin = waiting.pop(0).origin()
            if origin.socket.is_output and origin not in found:
                found[origin] = None
                waiting += origin.inputs()
        return list(found)

    def image_lookups(self) -> list["Port"]:
        return [port for port in self.upstream() if getattr(port.node, "image", None)]


def bounds(port: Port, textures: Textures, texel_alpha: float = 1) -> tuple[Floats, Floats]:
    """The lowest and highest (3,) values that can reach an input. Unknown nodes give 0 and 1.

    Texels more opaque than `texel_alpha` are left out of account.
    """
    origin = port.origin()
    node = origin.node
    if not origin.socket.is_output or node.type in ("RGB", "VALUE"):
        value = np.resize(np.array(origin.socket.default_value, float), 3)
        return value, value
    if node.type == "TEX_IMAGE" and (summary := textures.summary(node.image)):
        if origin.socket.name == "Alpha":
            return np.zeros(3), np.full(3, min(summary.brightest[3], texel_alpha), float)
        return np.zeros(3), summary.brightest[:3].astype(float)

    is_mix = node.type in ("MIX", "MIX_RGB")
    name = node.blend_type if is_mix else getattr(node, "operation", None)
    if node.type not in ("MATH", "VECT_MATH", "MIX", "MIX_RGB") or name not in _OPERATIONS:
        return np.zeros(3), np.ones(3)
    operation = _OPERATIONS[name]

    def result(*values: Floats) -> Floats:
        if not is_mix:
            return operation(*values).astype(float)
        share, first, second = values
        return first + np.clip(share, 0, 1) * (operation(first, second) - first)

    # Each of these operations is monotonic in each input, so its extremes lie at the corners.
    operands = [bounds(operand, textures, texel_alpha) for operand in origin.inputs()]
    results = np.array([result(*corner) for corner in itertools.product(*operands)])
    return results.min(axis=0), results.max(axis=0)


def lookup_coordinates(lookup: Port) -> list[tuple[Any, ...]]:
    """Equal for two image lookups that read at the same coordinates."""
    return [
        (
            port.node.type,
            port.socket.name,
            getattr(port.node, "uv_map", None),
            [np.array(each.socket.default_value).tolist() for each in port.inputs()],
        )
        for port in lookup.input("Vector").upstream()
    ]


def is_cutout(port: Port) -> bool:
    return port.node.type == "MIX_SHADER" and any(
        port.input(branch).origin().node.type == "BSDF_TRANSPARENT" for branch in (1, 2)
    )


def surface_input(material: bpy.types.Material) -> Port | None:
    output = material.node_tree.get_output_node("CYCLES")
    return Port(output.inputs["Surface"]) if output else None


def shader_outputs(port: Port, textures: Textures) -> Iterator[Port]:
    """The shaders that contribute to a shader input, through any mixing and adding."""
    origin = port.origin()
    if not origin.socket.is_output:
        return
    if origin.node.type == "MIX_SHADER":
        lowest, highest = bounds(origin.input(0), textures)
        branches = [1] * int(lowest.min() < 1) + [2] * int(highest.max() > 0)
    elif origin.node.type == "ADD_SHADER":
        branches = [0, 1]
    else:
        yield origin
        return
    for branch in branches:
        yield from shader_outputs(origin.input(branch), textures)


def feed(target: Socket, value: Any) -> None:
    """Gives `target` a constant, an output, or whatever another input receives."""
    tree = target.id_data
    if isinstance(value, bpy.types.NodeSocket) and not value.is_output:
        links = [link for link in value.links if not link.is_muted]
        value = links[0].from_socket if links else getattr(value, "default_value", None)
    if isinstance(value, bpy.types.NodeSocket):
        tree.links.new(value, target)
    elif value is not None:
        for link in target.links:
            tree.links.remove(link)
        if target.type == "VALUE":
            target.default_value = value
        else:
            channels = [value] * 3 if isinstance(value, int | float) else [*value]
            target.default_value = [*channels[:3], 1][: len(target.default_value)]


def add_node(
    tree: bpy.types.NodeTree, kind: str, inputs: dict[str | int, Any], **properties: Any
) -> Socket:
    """Returns the new node's first output. `kind` is its class name less "ShaderNode"."""
    node = tree.nodes.new(f"ShaderNode{kind}")
    for name, value in properties.items():
        setattr(node, name, value)
    for key, value in inputs.items():
        feed(node.inputs[key], value)
    return node.outputs[0]


def redirect(targets: list[Socket], replacement: Socket) -> None:
    for target in targets:
        feed(target, replacement)


def consumers(output: Socket) -> list[Socket]:
    return [link.to_socket for link in output.links]


def _matching(node: bpy.types.Node, socket: bpy.types.NodeSocket) -> list[bpy.types.NodeSocket]:
    return [candidate for candidate in node.inputs if candidate.identifier == socket.identifier]
