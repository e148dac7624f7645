import re


def test_each_name_is_in_the_file_that_the_page_gives(pytestconfig):
    root = pytestconfig.rootpath
    page = (root / "docs/architecture.md").read_text()
    assert all(
        (root / "glowkit" / it).exists()
        for it in re.findall(r"`(\w+/[\w/]+\.py)`", page)
        if not it.startswith("glowkit/")
    )
    places = re.findall(r"`(\w+)`\s+(?:\(|in\s+)`([\w/]+\.py)`", page)
    assert len(places) > 20
    for name, file in places:
        source = (root / "glowkit" / file).read_text()
        assert re.search(rf"^(class |def |){name}\b", source, re.M), (name, file)
