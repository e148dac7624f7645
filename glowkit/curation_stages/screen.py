"""Stage 5: keep single objects, as judged by a vision-language model or else by geometry."""

import base64
import io
import os
import re
import threading
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from PIL import Image
from pydantic import (
    AliasPath,
    BaseModel,
    Field,
    HttpUrl,
    InstanceOf,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from glowkit.core.errors import AssetError
from glowkit.core.settings import Settings
from glowkit.curation_stages.candidate import Candidate
from glowkit.curation_stages.emission import Imported
from glowkit.curation_stages.render import RenderStage
from glowkit.curation_stages.stage import (
    Check,
    ClusterSize,
    Measurement,
    Rejection,
    Resources,
    Stage,
    Step,
    Task,
    Worker,
)
from glowkit.geometry.clusters import Clusters
from glowkit.imaging.colour import to_levels
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import View, views_by_name
from glowkit.rendering.jobs import RenderPlan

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
DETAIL_LENGTH = 500

_CUT_SHORT_BY = {"length": "screen.max_tokens", "content_filter": "the server's content filter"}
_MARKUP = re.compile(r"</?answer>|<\|\w+\|>|\\boxed|```json")
# A whole sentence must be the verdict: "not single" and "single or multiple" are no verdicts.
_VERDICT = re.compile(
    r"(?:(?:the )?(?:final )?(?:answer|verdict) (?:is )?)?"
    r"(?:(?:it|this|there|(?:the|this|these) (?:3d )?(?:asset|image|view)s?) (?:is|s|are|shows?) )?"
    r"(?:a )?(single|multiple)(?: separate| distinct)?(?: 3d)?(?: objects?)?"
)
_DOUBT = re.compile(
    r"\?|n['\u2019]t\b|\b(?:no|not|cannot|unable|unclear|unsure|maybe|perhaps|probably|but|wait)\b"
)
_CONTRADICTIONS = {
    "single": re.compile(r"\b(?:multiple|several)\b(?! (?:parts|components|views|angles))|scene"),
    "multiple": re.compile(r"\bsingle\b"),
}


class ScreenSettings(Settings):
    max_gap: float = Field(0.05, ge=0)
    """Without a model: the widest gap between bodies, as a share of their size."""
    min_piece_share: float = Field(0.05, ge=0, le=1)
    """Without a model: the least share of the surface that the largest piece must hold."""
    model: str | None = None
    """A vision-language model on an OpenAI-compatible server."""
    base_url: HttpUrl | None = None
    """That server's address. By default, $OPENAI_BASE_URL."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The name of the variable that holds the server's key."""
    timeout_s: PositiveFloat = 120
    """For each request."""
    retries: int = Field(4, ge=0, le=20)
    """Of a request that is refused, times out or breaks."""
    attempts: int = Field(3, ge=1, le=10)
    """How often to ask before giving up on a clear answer."""
    max_tokens: PositiveInt = 2048
    """The longest reply, with room for models that think first."""
    concurrency: PositiveInt = 8
    """Requests at once, for the whole cluster."""
    requests_per_minute: PositiveFloat = 600
    """For the whole cluster, with retries and repeated questions counted."""

    @model_validator(mode="after")
    def _is_complete(self, info: ValidationInfo) -> Self:
        if info.context == "stored":
            return self
        url = self.base_url
        if url and (url.username or url.password or url.query):
            raise ValueError("base_url is stored with the dataset: give a key through api_key_env")
        if self.base_url and not self.model:
            raise ValueError("base_url is set, but model is not")
        if self.model and not (self.base_url or os.environ.get("OPENAI_BASE_URL")):
            raise ValueError("model is set, but neither base_url nor $OPENAI_BASE_URL is")
        if self.api_key_env and not os.environ.get(self.api_key_env):
            raise ValueError("the variable that api_key_env names is not set")
        if self.model:
            address, key = self.endpoint()
            if not address.lower().startswith(("http://", "https://")):
                raise ValueError("$OPENAI_BASE_URL must start with http:// or https://")
            if not (key.isascii() and key.isprintable()):
                raise ValueError("the API key holds characters that cannot be sent in a header")
        return self

    def endpoint(self) -> tuple[str, str]:
        """The URL and the key. By default, $OPENAI_API_KEY is sent only to $OPENAI_BASE_URL."""
        variable = self.api_key_env or ("" if self.base_url else "OPENAI_API_KEY")
        url = str(self.base_url or os.environ["OPENAI_BASE_URL"])
        return url, os.environ.get(variable, "").strip() or "no-key"


class VlmAnswer(BaseModel, frozen=True):
    verdict: Literal["single", "multiple"]


class _Completion(BaseModel):
    """The parts of a reply that are read. The client's own types accept any JSON, or HTML."""

    class Choice(BaseModel):
        content: str | None = Field(validation_alias=AliasPath("message", "content"))
        finish_reason: str | None = None

    choice: Choice = Field(validation_alias=AliasPath("choices", 0))


class ScreenStage(Stage):
    """Keeps single objects, and drops scenes and collections."""

    name = "screen"
    columns: ClassVar = {
        "cluster_gap": float,
        "largest_piece_share": float,
        "screened_by": str,
        "vlm_answer": str,
    }
    reasons: ClassVar = {"multiple_objects": "The asset is several separate objects, or a scene."}

    settings: InstanceOf[ScreenSettings]  # not validated again: that needs its key to be set
    render: RenderStage

    def tasks(self) -> list[Task]:
        clusters = Task(Step.IMPORT, record=self._record_clusters)
        if not self.settings.model:
            return [clusters, Task(Step.AFTER_PROBE, judge=self._judge_clusters)]
        previews = Task(Step.AFTER_PROBE, lambda asset: self.render.rendering(asset, PREVIEW_PLAN))
        return [clusters, previews, Task(Step.AFTER_PROBE, self._answer, judge=self._judge_answer)]

    def resources(self, cluster: ClusterSize) -> Resources:
        # One actor serves the whole cluster, so that the rate limit is one limit.
        return Resources(calls_each=self.settings.concurrency if self.settings.model else 1)

    def checks(self) -> list[Check]:
        settings = self.settings
        if settings.model:
            return [Check("vlm_answer", "The model saw one object", "flag", 1, equals="single")]
        return [
            Check("cluster_gap", "Gap between bodies", "share", most=settings.max_gap),
            Check("largest_piece_share", "Largest piece", "share", least=settings.min_piece_share),
        ]

    def shared_settings(self) -> dict[str, Any]:
        return self.settings.model_dump(include={"model", "max_gap", "min_piece_share"})

    def _record_clusters(self, asset: Candidate) -> None:
        if clusters := asset.result(Imported).inspection.clusters:
            asset.row.stage_columns.update(
                cluster_gap=clusters.gap, largest_piece_share=clusters.largest_piece_share
            )

    def _judge_clusters(self, asset: Candidate) -> None:
        clusters = asset.result(Imported).inspection.clusters
        assert clusters, "an asset without a surface fails the coarse stage"
        asset.row.stage_columns["screened_by"] = "geometry"
        check_clusters(clusters, self.settings)

    def _answer(self, asset: Candidate) -> Measurement:
        key = ("vlm", asset.content, self.settings.model, QUESTION)
        # The API key comes from the driver's environment, which the actor does not share.
        arguments = (asset.stored_render(PREVIEW_PLAN), *self.settings.endpoint())
        return Measurement(key, VlmAnswer, ScreenStage._ask, arguments, is_paid_for=True)

    def _ask(self, worker: Worker, previews: StoredRender, url: str, key: str) -> VlmAnswer:
        with _CLIENT_LOCK:
            client = _shared_client(self.settings, url, key)
        return client.ask(views_by_name(previews.read("views")).values())

    def _judge_answer(self, asset: Candidate) -> None:
        answer = asset.result(VlmAnswer)
        asset.row.stage_columns.update(screened_by=self.settings.model, vlm_answer=answer.verdict)
        check_answer(answer)


def check_clusters(clusters: Clusters, settings: ScreenSettings) -> None:
    if clusters.gap > settings.max_gap:
        detail = f"bodies stand {clusters.gap:.2f} of their size apart, over {settings.max_gap:g}"
        raise Rejection("multiple_objects", detail)
    if clusters.largest_piece_share < settings.min_piece_share:
        detail = f"the largest piece is only {clusters.largest_piece_share:.1%} of the surface"
        raise Rejection("multiple_objects", detail)


def check_answer(answer: VlmAnswer) -> None:
    if answer.verdict == "multiple":
        raise Rejection("multiple_objects", "the model saw several objects")


def parse_answer(text: str) -> VlmAnswer | None:
    """The reply must begin or end with the verdict, and express no doubt. Otherwise None."""
    text = _MARKUP.sub(" ", text.lower().rpartition("</think>")[2])
    if "<think>" in text or _DOUBT.search(text):
        return None
    sentences = (" ".join(re.findall(r"[^\W_]+", part)) for part in re.split(r"[.!\n]", text))
    said = [sentence for sentence in sentences if sentence]
    for sentence in said[:1] + said[-1:]:
        if (match := _VERDICT.fullmatch(sentence)) and not _CONTRADICTIONS[match[1]].search(text):
            return VlmAnswer.model_validate({"verdict": match[1]})
    return None


class VlmClient:
    def __init__(self, settings: ScreenSettings, url: str, key: str) -> None:
        import openai  # It takes half a second, and the geometric screen does not need it.

        self._settings = settings
        self._rate_lock, self._next_request_at = threading.Lock(), 0.0
        # The client backs off on 429 and 5xx answers, and honours Retry-After.
        self._client = openai.OpenAI(
            base_url=url,
            api_key=key,
            timeout=settings.timeout_s,
            max_retries=settings.retries,
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": [self._keep_to_rate_limit]}
            ),
        )

    def ask(self, previews: Iterable[View]) -> VlmAnswer:
        pictures = [{"type": "image_url", "image_url": {"url": _data_uri(v)}} for v in previews]
        messages: list[Any] = [
            {"role": "user", "content": [*pictures, {"type": "text", "text": QUESTION}]}
        ]
        for _ in range(self._settings.attempts):
            body = self._request(messages)
            try:
                choice = _Completion.model_validate_json(body).choice
            except ValidationError:
                problem = f"not a chat completion: {body!r}"
                continue
            text = choice.content or ""
            if choice.finish_reason in _CUT_SHORT_BY:
                problem = f"cut short by {_CUT_SHORT_BY[choice.finish_reason]}: {text!r}"
            elif answer := parse_answer(text):
                return answer
            else:
                problem = repr(text)
            messages.append({"role": "assistant", "content": text or "..."})
            messages.append({"role": "user", "content": REMINDER})
        raise self._failure(f"no clear answer in {self._settings.attempts} attempts: {problem}")

    def _request(self, messages: list[Any]) -> str:
        """The body of the server's reply."""
        import openai

        try:
            return self._client.chat.completions.with_raw_response.create(
                model=str(self._settings.model),
                messages=messages,
                temperature=0,
                max_tokens=self._settings.max_tokens,
            ).http_response.text
        except openai.APIStatusError as error:
            raise self._failure(f"HTTP {error.status_code}: {error.response.text}") from None
        except openai.OpenAIError as error:
            raise self._failure(f"{error} {error.__cause__ or ''}") from None

    def _keep_to_rate_limit(self, request: object) -> None:
        with self._rate_lock:
            time.sleep(max(self._next_request_at - time.monotonic(), 0))
            self._next_request_at = time.monotonic() + 60 / self._settings.requests_per_minute

    def _failure(self, detail: str) -> AssetError:
        # Servers quote the key that they refuse, and JSON or repr may have added backslashes.
        key = r"\\*".join(map(re.escape, self._client.api_key))
        one_line = " ".join(re.sub(key, "[key]", detail).split())
        return AssetError("vlm_error", one_line[:DETAIL_LENGTH])


# An actor's threads share one client, and with it one rate limit.
_shared_client, _CLIENT_LOCK = cache(VlmClient), threading.Lock()


def _data_uri(view: View) -> str:
    picture = Image.fromarray(to_levels(view.reference("environment")))
    # Grey shows the outlines of both white and black objects.
    on_grey = Image.alpha_composite(Image.new("RGBA", picture.size, "grey"), picture)
    file = io.BytesIO()
    on_grey.convert("RGB").save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
