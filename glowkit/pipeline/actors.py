"""One Ray actor class for each stage. Images pass between them as files, never by the driver."""

from glowkit.curation_stages import coarse, luminous, screen
from glowkit.errors import AssetError
from glowkit.formats.asset_file import AssetFile
from glowkit.manifests.folder import StoredRender
from glowkit.manifests.view import views_by_name
from glowkit.rendering.jobs import Inspection, InspectJob, RenderJob
from glowkit.rendering.limits import Limits
from glowkit.rendering.supervisor import Blender


class CoarseActor:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def read_header(self, asset: AssetFile) -> coarse.Header:
        if not asset.path.is_file():
            raise AssetError("unreadable", "not a regular file, or a link to nothing")
        return coarse.read_header(asset, self._limits)

    def hash_asset(self, asset: AssetFile) -> tuple[str, str | None]:
        return coarse.hash_asset(asset, self._limits)


class EmissionActor:
    """Its one import of an asset also measures what the coarse and geometric checks need."""

    def __init__(self, limits: Limits) -> None:
        self._blender = Blender(limits)

    def inspect(self, asset: AssetFile) -> Inspection:
        return self._blender.run(InspectJob(asset))


class RenderActor:
    def __init__(self, limits: Limits) -> None:
        self._blender = Blender(limits)

    def render(self, job: RenderJob) -> None:
        self._blender.run(job)


class LuminousActor:
    def measure(self, render: StoredRender, threshold: float) -> luminous.LuminousArea:
        return luminous.measure(views_by_name(render.read("views")).values(), threshold)


class ScreenActor:
    def __init__(self, settings: screen.ScreenSettings, url: str, key: str) -> None:
        self._vlm = screen.VlmScreen(settings, url, key)

    def ask(self, previews: StoredRender) -> screen.VlmAnswer:
        return self._vlm.ask(views_by_name(previews.read("views")).values())
