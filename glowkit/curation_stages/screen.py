"""Stage 5: keep single objects, as judged by a vision-language model or else by geometry."""

import base64
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, HttpUrl, PositiveFloat, PositiveInt, model_validator

from glowkit.curation_stages.verdicts import Rejection
from glowkit.errors import AssetError
from glowkit.geometry.clusters import Clusters
from glowkit.manifests.view import View
from glowkit.rendering.jobs import RenderPlan
from glowkit.settings import Settings

# The paper's four views, under one even light whatever the asset's own lights are.
PREVIEW_PLAN = RenderPlan(
    views=("front", "top", "right", "back_left"),
    lights=("environment",),
    maps=False,
    resolution=336,
    samples=4,
    environments=(Path("courtyard.exr"),),
)
QUESTION = (
    "These are four views of one 3D asset: front, top, right, and from behind on the upper left. "
    "Is it a single object, or several separate objects or a scene? An object made of many "
    "parts, or standing on its own base, is single. Answer with one word: single or multiple."
)
REMINDER = "Answer with exactly one word: single or multiple."
# The whole answer must be the verdict: "not single" and "single or multiple" are no verdicts.
_VERDICT = re.compile(r"\W*(?:answer\W+)?(?:a )?(single|multiple)(?: objects?)?[^\w?]*")


class ScreenSettings(Settings):
    # The geometric screen's, for when no model is set. See `geometry.clusters`.
    max_gap: float = Field(0.05, ge=0)
    min_piece_share: float = Field(0.05, ge=0, le=1)

    model: str | None = None
    base_url: HttpUrl | None = None  # default: $OPENAI_BASE_URL
    api_key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")  # a name, never the key
    timeout_s: PositiveFloat = 120
    retries: int = Field(4, ge=0, le=20)  # of a request that is refused, times out or breaks
    attempts: int = Field(3, ge=1, le=10)  # at a clear answer
    max_tokens: PositiveInt = 2048  # room for models that think first
    concurrency: PositiveInt = 8

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.base_url and (self.base_url.username or self.base_url.query):
            raise ValueError("base_url is stored with the dataset: give a key through api_key_env")
        if self.base_url and not self.model:
            raise ValueError("base_url is set, but model is not")
        if self.model and not (self.base_url or os.environ.get("OPENAI_BASE_URL")):
            raise ValueError("model is set, but neither base_url nor $OPENAI_BASE_URL is")
        if self.api_key_env and not os.environ.get(self.api_key_env):
            raise ValueError("the variable that api_key_env names is not set")
        return self

    def endpoint(self) -> tuple[str, str]:
        """The URL and the key. $OPENAI_API_KEY goes unasked only to $OPENAI_BASE_URL."""
        variable = self.api_key_env or ("" if self.base_url else "OPENAI_API_KEY")
        url = str(self.base_url or os.environ["OPENAI_BASE_URL"])
        return url, os.environ.get(variable, "").strip() or "no-key"


class VlmAnswer(BaseModel, frozen=True):
    verdict: Literal["single", "multiple"]


def check_clusters(clusters: Clusters, settings: ScreenSettings) -> None:
    if clusters.gap > settings.max_gap:
        detail = f"bodies stand {clusters.gap:.2f} of their size apart, over {settings.max_gap:g}"
        raise Rejection("screen", "multiple_objects", detail)
    if clusters.largest_piece_share < settings.min_piece_share:
        detail = f"the largest piece is only {clusters.largest_piece_share:.1%} of the surface"
        raise Rejection("screen", "multiple_objects", detail)


def check_answer(answer: VlmAnswer) -> None:
    if answer.verdict == "multiple":
        raise Rejection("screen", "multiple_objects", "the model saw several objects")


def parse_answer(text: str) -> VlmAnswer | None:
    match = _VERDICT.fullmatch(text.lower().rpartition("</think>")[2])
    return match and VlmAnswer.model_validate({"verdict": match[1]})


class VlmScreen:
    def __init__(self, settings: ScreenSettings, url: str, key: str) -> None:
        import openai  # Half a second that the geometric screen need not pay.

        self._settings = settings
        # The client backs off on 429 and 5xx answers, and honours Retry-After.
        self._client = openai.OpenAI(
            base_url=url, api_key=key, timeout=settings.timeout_s, max_retries=settings.retries
        )

    def ask(self, previews: Iterable[View]) -> VlmAnswer:
        pictures = [{"type": "image_url", "image_url": {"url": _data_uri(v)}} for v in previews]
        messages: list[Any] = [
            {"role": "user", "content": [*pictures, {"type": "text", "text": QUESTION}]}
        ]
        for _ in range(self._settings.attempts):
            text = self._complete(messages)
            if answer := parse_answer(text):
                return answer
            messages.append({"role": "assistant", "content": text or "..."})
            messages.append({"role": "user", "content": REMINDER})
        raise self._failure(f"no clear answer in {self._settings.attempts} attempts: {text!r}")

    def _complete(self, messages: list[Any]) -> str:
        """The reply's text, or "" if the server's answer is not a whole chat completion."""
        import openai

        try:
            choice = self._client.chat.completions.create(
                model=str(self._settings.model),
                messages=messages,
                temperature=0,
                max_tokens=self._settings.max_tokens,
            ).choices[0]
            return "" if choice.finish_reason == "length" else str(choice.message.content or "")
        except openai.OpenAIError as error:
            raise self._failure(f"{type(error).__name__}: {error}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            return ""

    def _failure(self, detail: str) -> AssetError:
        # Servers quote the key that they refuse.
        return AssetError("vlm_error", detail.replace(self._client.api_key, "[key]")[:500])


def _data_uri(view: View) -> str:
    picture = Image.fromarray(np.rint(view.reference("environment") * 255).astype(np.uint8))
    # Grey shows the outlines of both white and black objects.
    on_grey = Image.alpha_composite(Image.new("RGBA", picture.size, "grey"), picture)
    file = io.BytesIO()
    on_grey.convert("RGB").save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
