"""Every column of a dataset. docs/format.md says what each one means."""

from typing import Any

import pyarrow as pa

from glowkit.geometry.lights import LIGHT_NAMES

FORMAT_VERSION = 1
VERSION_KEY = b"glowkit_format_version"  # in the metadata of every Parquet file

DESCRIPTION_FILE = "dataset.json"
MANIFEST_FILE = "manifest/manifest.parquet"
WORK_FOLDER = "work"
PREVIEW_FOLDER = "previews"
CREDITS_FILE = "credits.csv"

Row = dict[str, Any]

SPLITS = ("train", "validation", "test")
CREDIT_COLUMNS = ("asset_id", "split", "title", "author", "license", "url")
MAP_NAMES = ("albedo", "emission", "metallic_roughness", "normal", "position")
# The paper's emission strengths. `luminous_ratios` has a row for each.
STRENGTHS = (1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0)
LAYER_NAMES = (*LIGHT_NAMES, "glow")
IMAGE_COLUMNS = (*MAP_NAMES, "mask", "material_id", "alpha", *LAYER_NAMES)


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns.items(), metadata={VERSION_KEY: str(FORMAT_VERSION)})


_TEXT, _INTEGER, _NUMBER, _BYTES = pa.string(), pa.int64(), pa.float64(), pa.binary()

MANIFEST_SCHEMA = _schema(
    asset_id=_TEXT,
    source_uri=_TEXT,
    source_root=_TEXT,
    source_version=_TEXT,
    origin=_TEXT,
    file_type=_TEXT,
    sha256=_TEXT,
    listed_sha256=_TEXT,
    content_hash=_TEXT,
    status=_TEXT,
    stage=_TEXT,
    reason=_TEXT,
    detail=_TEXT,
    valid_strengths=pa.list_(_NUMBER),
    reference_views=pa.list_(pa.list_(_TEXT)),
    screened_by=_TEXT,
    split=_TEXT,
    license=_TEXT,
    author=_TEXT,
    title=_TEXT,
    url=_TEXT,
    tags=pa.list_(_TEXT),
    categories=pa.list_(_TEXT),
    file_bytes=_INTEGER,
    vertex_count=_INTEGER,
    triangle_count=_INTEGER,
    dropped_triangle_count=_INTEGER,
    material_count=_INTEGER,
    texture_entropy=_NUMBER,
    emission_peak=_NUMBER,
    has_emission_map=pa.bool_(),
    has_metallic_roughness_map=pa.bool_(),
    emission_base_color_difference=_NUMBER,
    shape_descriptor=pa.list_(_NUMBER),
    geometry_fingerprint=_TEXT,
    cluster_gap=_NUMBER,
    largest_piece_share=_NUMBER,
    coverage=pa.list_(_NUMBER),
    luminous_ratios=pa.list_(pa.list_(_NUMBER)),
    peak_luminous_ratio=_NUMBER,
    luminous_resolution=_INTEGER,
    vlm_answer=_TEXT,
    render_device=_TEXT,
    render_cpu_seconds=_NUMBER,
    render_hash=_TEXT,
    stored_bytes=_INTEGER,
    mesh_bytes=_INTEGER,
    worker_seconds=_NUMBER,
)

VIEWS_SCHEMA = _schema(
    asset_id=_TEXT,
    view=_TEXT,
    azimuth=_NUMBER,
    elevation=_NUMBER,
    frame_size=_NUMBER,
    distance=_NUMBER,
    camera_to_world=pa.list_(_NUMBER),
    resolution=_INTEGER,
    crop=pa.list_(_INTEGER),
    **dict.fromkeys(IMAGE_COLUMNS, _BYTES),
)

_LAMP = pa.struct({"position": pa.list_(_NUMBER), "watts": _NUMBER, "radius": _NUMBER})
_ENVIRONMENT = pa.struct({"image": _TEXT, "rotation": _NUMBER, "strength": _NUMBER})

ASSETS_SCHEMA = _schema(
    asset_id=_TEXT,
    vertices=pa.list_(pa.float32()),
    normals=pa.list_(pa.float32()),
    uv=pa.list_(pa.float32()),
    faces=pa.list_(pa.int32()),
    face_materials=pa.list_(pa.int32()),
    material_names=pa.list_(_TEXT),
    transform=pa.list_(_NUMBER),
    lights=pa.struct({"point": pa.list_(_LAMP), "area": _LAMP, "environment": _ENVIRONMENT}),
    render_device=_TEXT,
    render_cpu_seconds=_NUMBER,
)

# A shard is a pair of files with the same name in these folders. Each asset is one row group.
SHARD_TABLES = {"views": VIEWS_SCHEMA, "assets": ASSETS_SCHEMA}
TABLE_SCHEMAS = {"manifest": MANIFEST_SCHEMA, **SHARD_TABLES}
# A row cannot be found or decoded without these. Any other column may be absent.
REQUIRED_COLUMNS = {
    "manifest": {"asset_id", "status", "render_hash"},
    "views": {"view", "azimuth", "elevation", "resolution", "crop"},
}

# Hugging Face's `datasets` shows `image` as a picture, because the file's metadata marks it.
PREVIEWS_SCHEMA = _schema(
    image=pa.struct({"bytes": _BYTES, "path": _TEXT}),
    view=_TEXT,
    strength=_NUMBER,
    **{
        name: MANIFEST_SCHEMA.field(name).type
        for name in (*CREDIT_COLUMNS, "tags", "categories", "valid_strengths")
    },
)
