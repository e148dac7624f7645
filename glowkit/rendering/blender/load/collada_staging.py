"""Copy a Collada file so that its image paths lead to staged files."""

from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from glowkit.assets.asset_file import Staging
from glowkit.assets.summary import Credit
from glowkit.core.errors import AssetError

CREDIT_TAGS = {"title": "title", "author": "author", "license": "copyright"}


def stage_collada(staging: Staging) -> tuple[Path, Credit]:
    root = _parse(staging.asset.path.read_bytes())
    namespace, _, tag = root.tag.removeprefix("{").rpartition("}")
    if tag != "COLLADA":
        raise AssetError("unreadable", f"not Collada: the XML is a <{tag}>")
    for source in root.iterfind(".//{*}image/{*}init_from"):
        # Collada 1.5 puts the path one level deeper.
        holder = next(source.iterfind("{*}ref"), source)
        if written := (holder.text or "").strip():
            holder.text = quote(str(staging.link(unquote(written).removeprefix("file://"))))
    staged = staging.folder / "asset.dae"
    # Blender's parser does not understand namespace prefixes.
    ElementTree.register_namespace("", namespace)
    ElementTree.ElementTree(root).write(staged, "utf-8", xml_declaration=True)
    credit = {key: root.findtext(f"{{*}}asset//{{*}}{tag}") for key, tag in CREDIT_TAGS.items()}
    return staged, Credit(**{key: text for key, text in credit.items() if text})


def _parse(content: bytes) -> ElementTree.Element:
    # Exporters write names in the system's code page, whatever encoding they declare.
    for text in (content, content.decode(errors="replace")):
        try:
            return ElementTree.fromstring(text)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            cause = error
    raise AssetError("unreadable", f"not XML, or cut off: {cause}")
