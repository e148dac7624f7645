"""Take out of a glTF tree whatever nothing uses any more."""

from collections.abc import Iterable

from glowkit.assets.gltf.document import Json, extension
from glowkit.assets.gltf.tree import objects_in


def prune(tree: Json) -> None:
    for mesh in tree.get("meshes", []):
        mesh["primitives"] = [each for each in mesh["primitives"] if len(each["indices"])]
    for node in tree.get("nodes", []):
        if "mesh" in node and not tree["meshes"][node["mesh"]]["primitives"]:
            for key in ("mesh", "skin", "weights"):
                node.pop(key, None)
    _keep_used(tree, "meshes", tree.get("nodes", []), "mesh")
    primitives = (each for mesh in tree["meshes"] for each in mesh["primitives"])
    _keep_used(tree, "materials", primitives, "material")
    _drop_missing_textures(tree)
    uses = (owner[slot] for owner, slot in texture_slots(tree["materials"]))
    _keep_used(tree, "textures", uses, "index")
    _keep_used(tree, "samplers", tree["textures"], "sampler")
    _keep_used(tree, "images", objects_in(tree["textures"]), "source")
    _drop_stale_animation(tree)


def texture_slots(materials: list[Json]) -> list[tuple[Json, str]]:
    """Each object that names a texture, with the key that does."""
    return [
        (item, key) for item in objects_in(materials) for key in item if key.endswith("Texture")
    ]


def _keep_used(tree: Json, kind: str, owners: Iterable[Json], key: str) -> None:
    users = [owner for owner in owners if key in owner]
    numbers = {old: new for new, old in enumerate(sorted({user[key] for user in users}))}
    tree[kind] = [tree[kind][old] for old in numbers]
    for user in users:
        user[key] = numbers[user[key]]


def _drop_missing_textures(tree: Json) -> None:
    for owner, slot in texture_slots(tree["materials"]):
        try:
            texture = tree["textures"][owner[slot]["index"]]
            sources = [item["source"] for item in objects_in(texture) if "source" in item]
            is_whole = all(tree["images"][source]["data"] for source in sources)
        except LookupError:
            is_whole = False
        if not is_whole:
            del owner[slot]


def _drop_stale_animation(tree: Json) -> None:
    """Pointers into the lists that were just renumbered, and channels with no keys."""

    def is_stale(channel: Json, samplers: list[Json]) -> bool:
        pointer = extension(channel["target"], "KHR_animation_pointer").get("pointer", "")
        is_empty = not len(samplers[channel["sampler"]]["input"])
        return is_empty or pointer.startswith(("/materials/", "/meshes/"))

    for animation in tree.get("animations", []):
        channels, samplers = animation["channels"], animation["samplers"]
        animation["channels"] = [each for each in channels if not is_stale(each, samplers)]
        _keep_used(animation, "samplers", animation["channels"], "sampler")
    tree["animations"] = [each for each in tree.get("animations", []) if each["channels"]]
