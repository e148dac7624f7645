"""Add nodes to a shader tree with a call each."""

from typing import Any, TypeAlias

import bpy

Socket: TypeAlias = bpy.types.NodeSocket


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
