"""Ask the vision-language model about stored previews."""

from glowkit.curation_stages import screen
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import views_by_name
from glowkit.pipeline.outcomes import Outcome


class ScreenActor:
    def __init__(self, settings: screen.ScreenSettings, url: str, key: str) -> None:
        self._vlm = screen.VlmScreen(settings, url, key)

    def ask(self, previews: StoredRender) -> Outcome:
        return Outcome.of(lambda: self._vlm.ask(views_by_name(previews.read("views")).values()))
