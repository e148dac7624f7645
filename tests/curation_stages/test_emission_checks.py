import pytest

from glowkit.assets.summary import AssetSummary, MaterialSummary
from glowkit.curation_stages.emission import check_materials, check_textures
from glowkit.curation_stages.stage import Rejection

MATERIALS = {
    "plain": {},
    "metal": {"has_metallic_roughness_map": True},
    "screen": {"emission_peak": 1e-3, "has_emission_map": True},
    "switched_off": {"has_emission_map": True},
    "constant": {"emission_peak": 1},
    "self_lit": {"emission_peak": 1, "has_emission_map": True, "emission_is_base_colour": True},
}


def reason_for(names):
    materials = tuple(MaterialSummary(name=name, **MATERIALS[name]) for name in names)
    try:
        check_materials(AssetSummary(vertex_count=300, triangle_count=100, materials=materials))
    except Rejection as rejection:
        return rejection.reason
    return None


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ("screen metal", None),
        ("screen metal plain constant self_lit switched_off", None),
        ("", "no_emission"),
        ("switched_off metal", "no_emission"),
        ("constant", "no_emission_map"),
        ("constant switched_off metal", "no_emission_map"),
        ("self_lit", "emission_equals_base_color"),
        ("self_lit constant switched_off metal", "emission_equals_base_color"),
        ("screen plain", "no_metallic_roughness_map"),
    ],
)
def test_the_first_failing_check_is_named_whatever_the_order_of_materials(names, reason):
    assert reason_for(names.split()) == reason_for(reversed(names.split())) == reason


def test_missing_textures_are_named():
    check_textures([])
    with pytest.raises(Rejection, match=r"missing_texture.*a\.png, b\.png"):
        check_textures(["a.png", "b.png"])
