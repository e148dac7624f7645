"""Save lantern.glb, in the folder given, in every other format and as .blend files of each kind."""

import sys
from pathlib import Path
from unittest import mock

import bpy
from io_scene_fbx import export_fbx_bin
from mathutils import Matrix

folder = Path(sys.argv[1])


def node(tree, kind, inputs=None, **properties):
    added = tree.nodes.new(kind if kind.startswith(("Node", "Geometry")) else f"ShaderNode{kind}")
    for name, value in properties.items():
        setattr(added, name, value)
    for key, value in (inputs or {}).items():
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, added.inputs[key])
        else:
            added.inputs[key].default_value = value
    return added


def texture(tree, name):
    image = bpy.data.images.load(str(folder / "textures" / f"{name}.png"), check_existing=True)
    image.colorspace_settings.is_data = name in ("metallic", "roughness")
    return node(tree, "TexImage", image=image).outputs[0]


def principled(tree, glowing=True):
    maps = {"Base Color": "colour", "Metallic": "metallic", "Roughness": "roughness"}
    inputs = {key: texture(tree, name) for key, name in maps.items()}
    if glowing:
        inputs |= {"Emission Color": texture(tree, "glow"), "Emission Strength": 1}
    return node(tree, "BsdfPrincipled", inputs).outputs[0]


def start(shader=principled):
    """An empty session but for the lantern, whose surface is `shader(tree)`."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.ops.import_scene.gltf(filepath=str(folder / "lantern.glb"))
    bpy.data.batch_remove(bpy.data.images)
    tree = bpy.data.materials["shell"].node_tree
    tree.nodes.clear()
    node(tree, "OutputMaterial", {"Surface": shader(tree)})
    return bpy.data.objects[0]


def save(name, **options):
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / f"{name}.blend"), **options)
    bpy.ops.file.make_paths_relative()
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_mainfile(**options)


def cube():
    bpy.ops.mesh.primitive_cube_add(location=(1, 0, 0))
    return bpy.context.object


def into_new_collection(placed):
    collection = bpy.data.collections.new("collection")
    placed.users_collection[0].objects.unlink(placed)
    collection.objects.link(placed)
    return collection


def instance(collection):
    bpy.ops.object.empty_add(location=(3, 2, 1))
    bpy.context.object.instance_type = "COLLECTION"
    bpy.context.object.instance_collection = collection


def file(name):
    return {"filepath": str(folder / name)}


start()
bpy.ops.export_scene.gltf(**file("draco.glb"), export_draco_mesh_compression_enable=True)
bpy.ops.export_scene.fbx(**file("external.fbx"), path_mode="RELATIVE")
bpy.ops.export_scene.fbx(**file("embedded.fbx"), path_mode="COPY", embed_textures=True)
# The exporter leaves these fields empty, and has no option for them.
write_field = export_fbx_bin.elem_data_single_string
credit = {b"Title": b"Lantern", b"Author": b"Ann"}
with mock.patch.object(
    export_fbx_bin,
    "elem_data_single_string",
    lambda parent, name, value: write_field(parent, name, credit.get(name, value)),
):
    bpy.ops.export_scene.fbx(**file("credited.fbx"))
for suffix in ("usd", "usda", "usdc", "usdz"):
    bpy.ops.wm.usd_export(**file(f"lantern.{suffix}"), export_textures_mode="KEEP")
bpy.ops.wm.usd_export(**file("y-up.usda"), export_textures_mode="KEEP", convert_orientation=True)
bpy.ops.wm.collada_export(**file("lantern.dae"), use_texture_copies=False)
y_up = {"forward_axis": "NEGATIVE_Z", "up_axis": "Y"}
bpy.ops.wm.obj_export(**file("lantern.obj"), export_pbr_extensions=True, path_mode="RELATIVE")
for prefix, text in (("lantern", False), ("text", True)):
    bpy.ops.wm.ply_export(**file(f"{prefix}.ply"), ascii_format=text, **y_up)
    bpy.ops.wm.stl_export(**file(f"{prefix}.stl"), ascii_format=text, **y_up)
save("external")
bpy.ops.file.pack_all()
save("packed", compress=True)

start()
bpy.ops.object.light_add(type="SUN")
bpy.ops.object.camera_add(location=(0, -9, 0))
bpy.ops.export_scene.fbx(**file("lamp-and-camera.fbx"), path_mode="RELATIVE")
bpy.ops.wm.usd_export(**file("lamp-and-camera.usda"), export_textures_mode="KEEP")
bpy.context.scene.world = bpy.data.worlds.new("white")
bpy.context.scene.world.color = (1, 1, 1)
bpy.context.scene.cycles.film_exposure = 5
save("lamp-and-camera")


def grouped(tree):
    group = bpy.data.node_groups.new("surface", "ShaderNodeTree")
    group.interface.new_socket("glow", socket_type="NodeSocketColor")
    group.interface.new_socket("surface", in_out="OUTPUT", socket_type="NodeSocketShader")
    shader = principled(group)
    group.links.new(node(group, "NodeGroupInput").outputs[0], shader.node.inputs["Emission Color"])
    node(group, "NodeGroupOutput", {0: shader})
    glow = node(tree, "NodeReroute", {0: texture(tree, "glow")}).outputs[0]
    return node(tree, "Group", {0: glow}, node_tree=group).outputs[0]


def emission(tree, strength):
    return node(tree, "Emission", {0: texture(tree, "glow"), 1: strength}).outputs[0]


def added(tree):
    return node(tree, "AddShader", {0: principled(tree, False), 1: emission(tree, 1)}).outputs[0]


def added_halves(tree):
    halves = node(tree, "AddShader", {0: emission(tree, 0.5), 1: emission(tree, 0.5)}).outputs[0]
    return node(tree, "AddShader", {0: principled(tree, False), 1: halves}).outputs[0]


def mixed(tree):
    bright = node(tree, "AddShader", {0: principled(tree, False), 1: emission(tree, 4)}).outputs[0]
    return node(tree, "MixShader", {0: 0.25, 1: principled(tree, False), 2: bright}).outputs[0]


def masked(tree):
    lamp = node(tree, "Emission", {0: (0, 1, 0, 1), 1: 5}).outputs[0]
    mask = node(tree, "Math", {0: texture(tree, "glow"), 1: 0.1}, operation="GREATER_THAN")
    inputs = {0: mask.outputs[0], 1: principled(tree, False), 2: lamp}
    return node(tree, "MixShader", inputs).outputs[0]


for shader in (grouped, added, added_halves, mixed, masked):
    start(shader)
    save(shader.__name__)

lantern = start()
lantern.data.transform(Matrix.Scale(0.5, 4, (1, 0, 0)))
lantern.modifiers.new("not rendered", "ARRAY").show_render = False
stretch = bpy.data.node_groups.new("stretch", "GeometryNodeTree")
for side in ("INPUT", "OUTPUT"):
    stretch.interface.new_socket("mesh", in_out=side, socket_type="NodeSocketGeometry")
inputs = {0: node(stretch, "NodeGroupInput").outputs[0], "Scale": (2, 1, 1)}
node(stretch, "NodeGroupOutput", {0: node(stretch, "GeometryNodeTransform", inputs).outputs[0]})
modifier = lantern.modifiers.new("only rendered", "NODES")
modifier.node_group, modifier.show_viewport = stretch, False
save("modifiers")

importer = node(stretch, "GeometryNodeImportSTL", {"Path": "//../outside/lantern.stl"})
stretch.links.new(importer.outputs[0], stretch.nodes["Group Output"].inputs[0])
modifier.show_viewport = True
save("import-node")

subdivision = start().modifiers.new("dense", "SUBSURF")
subdivision.levels, subdivision.render_levels = 0, 11
save("subdivided")

instance(into_new_collection(start()))
save("collection-instance")

start()
bpy.data.batch_remove([*bpy.data.objects, *bpy.data.materials])
with bpy.data.libraries.load(str(folder / "collection-instance.blend"), link=True) as (_, linked):
    linked.collections = ["collection"]
instance(linked.collections[0])
save("linked")
bpy.data.libraries[0].filepath = "//../outside/packed.blend"
bpy.ops.wm.save_as_mainfile(**file("linked-outside.blend"), compress=True)

lantern = start()
cube().hide_render = True
cube().visible_camera = False
cube().is_shadow_catcher = True
cube().is_holdout = True
for hidden in ("hide_render", "exclude"):
    collection = into_new_collection(cube())
    bpy.context.scene.collection.children.link(collection)
    layer = bpy.context.view_layer.layer_collection.children[collection.name]
    setattr(layer if hidden == "exclude" else collection, hidden, True)
bpy.data.scenes.new("another").collection.children.link(into_new_collection(cube()))
bpy.context.scene.collection.children.link(collection := into_new_collection(lantern))
bpy.context.view_layer.layer_collection.children[collection.name].hide_viewport = True
lantern.hide_set(True)
lantern.hide_viewport = True
save("hidden-objects")

start()
bpy.ops.object.mode_set(mode="EDIT")
save("edit-mode")

start()
bpy.ops.curve.primitive_bezier_circle_add(radius=2)
bpy.context.object.data.bevel_depth = 0.1
bpy.context.object.data.materials.append(bpy.data.materials.new("tube"))
save("curve")

lantern = start()
alarm = f"open({str(folder / 'script-ran')!r}, 'w').close()"
script = bpy.data.texts.new("startup.py")
script.write(alarm)
script.use_module = True
lantern.driver_add("location", 0).driver.expression = f"{alarm} or 0"
save("scripts")
(folder / "script-ran").unlink(missing_ok=True)

start()
tree = bpy.data.materials["shell"].node_tree
height = node(tree, "Displacement", {"Height": texture(tree, "packed")})
tree.links.new(height.outputs[0], tree.nodes["Material Output"].inputs["Displacement"])
save("bumpy")

start(lambda tree: node(tree, "BsdfDiffuse", {0: node(tree, "TexImage").outputs[0]}).outputs[0])
save("empty-image-node")

start()
glow = bpy.data.images["glow.png"]
(folder / "textures" / "tile.1001.png").write_bytes((folder / "textures" / "glow.png").read_bytes())
glow.source, glow.filepath = "TILED", str(folder / "textures" / "tile.<UDIM>.png")
save("tiled")

start(lambda tree: node(tree, "BsdfDiffuse", {0: texture(tree, "colour")}).outputs[0])
save("diffuse")

start()
bpy.data.images["colour.png"].colorspace_settings.name = "Non-Color"
save("linear")

start()
shader = bpy.data.materials["shell"].node_tree.nodes["Principled BSDF"]
shader.inputs["Emission Strength"].default_value = 2.5
save("strong")
bpy.ops.export_scene.fbx(**file("strong.fbx"), path_mode="RELATIVE")

lantern = start()
bpy.ops.mesh.primitive_plane_add(size=3)
lantern.parent, lantern.parent.instance_type = bpy.context.object, "VERTS"
lantern.parent.show_instancer_for_render = False
save("vertex-instances")

lantern = start()
scatter = bpy.data.node_groups.new("scatter", "GeometryNodeTree")
for side in ("INPUT", "OUTPUT"):
    scatter.interface.new_socket("mesh", in_out=side, socket_type="NodeSocketGeometry")
inputs = {
    "Points": node(scatter, "GeometryNodeMeshLine", {"Count": 2}).outputs[0],
    "Instance": node(scatter, "NodeGroupInput").outputs[0],
}
node(
    scatter,
    "NodeGroupOutput",
    {0: node(scatter, "GeometryNodeInstanceOnPoints", inputs).outputs[0]},
)
lantern.modifiers.new("scatter", "NODES").node_group = scatter
save("node-instances")

# Saved upright, in the middle of an animation that starts and ends tilted.
lantern = start()
lantern.name = "Lantern"
bpy.ops.object.armature_add()
rig = lantern.parent = lantern.modifiers.new("skin", "ARMATURE").object = bpy.context.object
lantern.vertex_groups.new(name="Bone").add(range(len(lantern.data.vertices)), 1, "REPLACE")
for frame, tilt in ((1, 0.5), (5, 0), (9, -0.5)):
    rig.pose.bones[0].rotation_quaternion = (1, tilt, 0, 0)
    rig.pose.bones[0].keyframe_insert("rotation_quaternion", frame=frame)
bpy.context.scene.frame_end = 9
bpy.context.scene.frame_set(5)
bpy.ops.export_scene.fbx(**file("rigged.fbx"), path_mode="RELATIVE", add_leaf_bones=False)
rig.hide_render = True
save("rigged")
