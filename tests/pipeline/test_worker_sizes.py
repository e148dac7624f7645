from types import SimpleNamespace

import pytest

from glowkit.pipeline.executor.workers import Workers
from glowkit.pipeline.settings import CurationSettings


@pytest.mark.parametrize(("cores", "renderers", "threads"), [(8, 2, 4), (2, 5, 1), (256, 1, 64)])
def test_renderers_share_the_cores_and_each_has_a_thread(cores, renderers, threads):
    settings = CurationSettings.check({"workers": {"render": renderers}})
    cluster = SimpleNamespace(resources={"CPU": cores})
    assert Workers(settings, cluster, None, "").render_threads == threads
