import pytest

import glowkit
from glowkit.curation_stages.stage import ClusterSize
from glowkit.pipeline.executor.pools import share_out


class Classifier(glowkit.Stage):
    cpus: float = 0
    gpus: float = 0

    def resources(self, cluster):
        return glowkit.Resources(actors=1, cpus=self.cpus, gpus=self.gpus)


def pools(cores, gpus=0, may_grow=False, **settings):
    stages = glowkit.CurationSettings.check(settings).all_stages()
    return share_out(stages, ClusterSize(cores, gpus, cores * 4e9), may_grow)


@pytest.mark.parametrize(("cores", "renderers", "threads"), [(8, 2, 4), (2, 5, 1), (256, 1, 64)])
def test_renderers_share_the_cores_and_each_has_a_thread(cores, renderers, threads):
    assert pools(cores, workers={"render": renderers})["render"].threads == threads


def test_pools_follow_the_cluster():
    actors = {name: pool.actors for name, pool in pools(32).items()}
    assert actors == {"coarse": 4, "emission": 32, "render": 32, "luminous": 4, "screen": 1}
    on_gpus = pools(32, gpus=4)["render"]
    assert (on_gpus.actors, on_gpus.gpus, on_gpus.threads) == (4, 1, 8)


def test_renders_leave_room_for_what_a_users_stage_reserves():
    assert pools(8, stages=[Classifier(cpus=2)])["render"].actors == 6
    assert pools(8, gpus=4, stages=[Classifier(gpus=1)])["render"].actors == 3
    assert pools(8, gpus=1, stages=[Classifier(gpus=1)])["render"].gpus == 0


def test_a_pool_of_no_actors_is_refused():
    class OnEachGpu(glowkit.Stage):
        def resources(self, cluster):
            return glowkit.Resources(actors=cluster.gpus)

    with pytest.raises(glowkit.GlowkitError, match="on_each_gpu asks for no actors"):
        pools(2, stages=[OnEachGpu])


@pytest.mark.parametrize(
    ("stage", "message"),
    [(Classifier(gpus=1), "classifier needs 1 GPU"), (Classifier(cpus=2), "render needs 0.95 CPU")],
)
def test_a_pool_that_could_never_start_is_refused_unless_the_cluster_may_grow(stage, message):
    with pytest.raises(glowkit.GlowkitError, match=message):
        pools(2, stages=[stage])
    assert pools(2, may_grow=True, stages=[stage])["classifier"].actors == 1
