"""Give every material a plain, lit node tree, whatever tricks its author used."""

import bpy

from glowkit.rendering.blender.load.node_building import add_node, consumers, feed, redirect
from glowkit.rendering.blender.load.shader_graph import Port, surface_input


def make_lit(material: bpy.types.Material) -> None:
    """Unlit surfaces become diffuse: they are no light source, and would be in every layer."""
    if not material.use_nodes or not material.node_tree:
        material.use_nodes = True
        for node in material.node_tree.nodes:
            if node.type == "BSDF_PRINCIPLED":
                feed(node.inputs["Base Color"], material.diffuse_color)
    surface = surface_input(material)
    if surface is None:
        return
    # True displacement would move the surface off the stored mesh, and volumes can emit.
    material.displacement_method = "BUMP"
    volume = surface.input("Volume")
    if volume.origin().node.type != "VOLUME_ABSORPTION":
        for link in volume.socket.links:
            material.node_tree.links.remove(link)

    for port in [surface, *(each for output in surface.upstream() for each in output.inputs())]:
        origin = port.origin()
        if port.socket.type != "SHADER" or not origin.socket.is_output:
            continue
        if origin.socket.type != "SHADER":
            feed(port.socket, add_node(port.socket.id_data, "BsdfDiffuse", {0: port.socket}))
        elif colour := _unlit_colour(origin):
            targets = consumers(origin.socket)
            redirect(targets, add_node(origin.socket.id_data, "BsdfDiffuse", {0: colour.socket}))


def _unlit_colour(shader: Port) -> Port | None:
    if shader.node.type == "BACKGROUND":
        return shader.input("Color")
    # What Blender's glTF importer leaves in a .blend file: emission that only the camera sees.
    if shader.node.type == "MIX_SHADER" and shader.input(0).origin().socket.name == "Is Camera Ray":
        seen = shader.input(2).origin()
        if seen.node.type == "EMISSION" and seen.groups == shader.groups:
            return seen.input("Color")
    return None
