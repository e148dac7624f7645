import re
import socket
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.layer_views import view_of
from support.vlm_server import Reply, completion, error, vlm_server

from glowkit.core.errors import AssetError, GlowkitError
from glowkit.curation_stages import screen
from glowkit.curation_stages.screen import ScreenSettings, VlmAnswer, VlmClient, parse_answer
from glowkit.curation_stages.stage import Rejection

KEY = "sk-made-up-0123456789"
UNUSED_URL = "http://127.0.0.1/v1"  # for settings that are only checked
COLOURS = {"front": (1, 0, 0), "top": (0, 1, 0), "right": (0, 0, 1), "back_left": (0, 0, 0)}
NO_COMPLETIONS = {
    "html": Reply("<html>Please log in</html>", headers={"Content-Type": "text/html"}),
    "html as json": Reply("<html>Please log in</html>"),
    "half of the json": Reply(completion("single").body[:-20]),
    "nothing": Reply(""),
    "null": Reply("null"),
    "a list": Reply('["single"]'),
    "a bare verdict": Reply("single", headers={"Content-Type": "text/plain"}),
    "empty choices": Reply('{"choices": []}'),
    "null choices": Reply('{"choices": null}'),
    "no message": Reply('{"choices": [{}]}'),
    "an error with status 200": replace(error(200, "overloaded"), headers={}),
    "null content": completion(None),
    "a list as content": completion(["single"]),
    "out of tokens": completion("single", finish_reason="length"),
    "filtered": completion("single", finish_reason="content_filter"),
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SCREEN_KEY", KEY)


def ask(url, **changes):
    values = {"model": "eyes", "base_url": url, "api_key_env": "SCREEN_KEY", "retries": 2}
    settings = ScreenSettings.check(values | changes)
    alpha = np.pad(np.ones((8, 8)), 4)
    previews = [
        view_of(name, alpha, glow=(0, 0, 0), environment=COLOURS[name])
        for name in screen.PREVIEW_PLAN.views
    ]
    return VlmClient(settings, *settings.endpoint()).ask(previews).verdict


def failure(url, **changes):
    with pytest.raises(AssetError) as caught:
        ask(url, **changes)
    assert caught.value.reason == "vlm_error"
    return caught.value.detail


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("single", "single"),
        (" Multiple.", "multiple"),
        ("\n\n**SINGLE**\n", "single"),
        ('"multiple"', "multiple"),
        ("Single。", "single"),
        ("Answer: single object", "single"),
        ("**Final Answer:** Multiple", "multiple"),
        ("The answer is single.", "single"),
        ("It's a single object.", "single"),
        ("This is a single 3D object.", "single"),
        ("The image shows a single object.", "single"),
        ("There are multiple separate objects.", "multiple"),
        ('```json\n{"answer": "multiple"}\n```', "multiple"),
        ("<answer>single</answer>", "single"),
        ("<|begin_of_box|>single<|end_of_box|>", "single"),
        ("$\\boxed{multiple}$", "multiple"),
        ("<think>Single? No, two chairs.</think>\nmultiple", "multiple"),
        ("Perhaps multiple, but no.</think>single", "single"),
        ("Single\n\nAll four views show one lamp, made of multiple parts.", "single"),
        ("The views show three crates side by side.\n\nAnswer: multiple", "multiple"),
    ],
)
def test_clear_answers_are_verdicts(text, verdict):
    assert parse_answer(text) == VlmAnswer(verdict=verdict)


@pytest.mark.parametrize(
    "text",
    [
        *("", "...", "yes", "banana", "singleton", "single?", "single/multiple", "不是single"),
        *("not single", "not\nsingle", "It is not a single object.", "single or multiple"),
        *("Probably single", "Single. Or maybe not.", "Single. No, wait: multiple."),
        *("single\nmultiple", "multiple views", "I can't see any image. Single."),
        *("<think>single", "<think>It is a lamp.\nSingle.", "<think>single</think>"),
        *('{"single": false}', "I cannot tell whether it is a single object."),
        *("Single. There are several separate objects.", screen.QUESTION, screen.REMINDER),
    ],
)
def test_unclear_answers_are_not(text):
    assert parse_answer(text) is None


def test_only_multiple_is_rejected():
    screen.check_answer(VlmAnswer(verdict="single"))
    with pytest.raises(Rejection) as caught:
        screen.check_answer(VlmAnswer(verdict="multiple"))
    assert caught.value.reason == "multiple_objects"


def test_the_request_holds_the_papers_four_views_on_grey():
    with vlm_server(["multiple"]) as server:
        assert ask(server.url) == "multiple"
    [request] = server.requests
    assert screen.PREVIEW_PLAN.views == ("front", "top", "right", "back_left")
    assert (request.path, request.body["model"]) == ("/v1/chat/completions", "eyes")
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert request.body["messages"][0]["content"][-1]["text"] == screen.QUESTION
    pictures = np.stack(request.pictures)
    assert np.array_equal(pictures[:, 8, 8] > 128, list(COLOURS.values()))
    assert (pictures[:, 0, 0] == 128).all()


@pytest.mark.parametrize(
    "setback",
    [error(429), error(500), replace(completion("multiple"), cut_off=True), Reply(hangs=True)],
    ids=["429", "500", "cut off", "hang"],
)
def test_a_passing_setback_is_retried(setback):
    with vlm_server([setback, "single"]) as server:
        assert ask(server.url, timeout_s=2 if setback.hangs else 60) == "single"
    assert server.requests[0].body == server.requests[-1].body


def test_retry_after_sets_the_wait(monkeypatch):
    waits = []
    with vlm_server([error(429, retry_after=7), "single"]) as server:
        monkeypatch.setattr("time.sleep", waits.append)
        assert ask(server.url) == "single"
    assert max(waits) == pytest.approx(7, rel=0.3)


@pytest.mark.parametrize(
    ("reply", "request_count", "cause"),
    [
        (error(429, "slow down"), 3, "429.*slow down"),
        (error(500, "on fire"), 3, "500.*on fire"),
        (replace(error(502), body="<html>\nBad Gateway\n</html>"), 3, "502.*Bad Gateway"),
        (error(400, "sensitive image"), 1, "400.*sensitive image"),
        (error(404, "no such model"), 1, "404.*no such model"),
        (replace(completion("single"), cut_off=True), 3, "closed connection"),
        (Reply(hangs=True), 3, "timed out"),
    ],
)
def test_retries_are_bounded_and_the_cause_is_given(reply, request_count, cause):
    with vlm_server([reply]) as server:
        detail = failure(server.url, timeout_s=1 if reply.hangs else 60)
    assert len(server.requests) == request_count
    assert re.search(cause, detail)
    assert "\n" not in detail


def test_a_server_that_is_down_is_named_as_the_cause():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        detail = failure(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", retries=0)
    assert "refused" in detail


@pytest.mark.parametrize("reply", NO_COMPLETIONS.values(), ids=NO_COMPLETIONS)
def test_what_is_not_a_whole_completion_is_never_a_verdict(reply):
    with vlm_server([reply]) as server:
        failure(server.url)
    assert len(server.requests) == ScreenSettings().attempts


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("html", "Please log in"),
        ("an error with status 200", "overloaded"),
        ("out of tokens", "screen.max_tokens"),
    ],
)
def test_a_broken_reply_is_explained(case, cause):
    with vlm_server([NO_COMPLETIONS[case]]) as server:
        assert cause in failure(server.url)


def test_a_broken_reply_is_asked_again_and_an_unclear_one_gets_a_reminder():
    with vlm_server([NO_COMPLETIONS["html"], "a lamp", "Single."]) as server:
        assert ask(server.url) == "single"
    first, second, third = (request.body["messages"] for request in server.requests)
    assert first == second
    assert [message["content"] for message in third[1:]] == ["a lamp", screen.REMINDER]


def test_nonsense_is_quoted_briefly():
    with vlm_server(["purple monkey \ud83d " * 500]) as server:
        detail = failure(server.url, attempts=2)
    assert len(server.requests) == 2
    assert "purple monkey" in detail
    assert len(detail.encode()) <= 500


@pytest.mark.parametrize("key", [KEY, "sk-made-up\\0123'45\"6789"])
@pytest.mark.parametrize("padding", [0, *range(410, 480, 15)])
@pytest.mark.parametrize("quote", [lambda text: error(401, text), completion, Reply])
def test_the_key_never_reaches_the_detail(monkeypatch, key, padding, quote):
    monkeypatch.setenv("SCREEN_KEY", key)
    with vlm_server([quote(f"{'x' * padding} bad key {key}")]) as server:
        detail = failure(server.url, attempts=1)
    assert "made" not in detail
    assert padding or "bad key [key]" in detail


def test_the_openai_key_goes_only_to_the_openai_base_url(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with vlm_server(["single"]) as home, vlm_server(["multiple"]) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", home.url)
        assert ask(other.url, api_key_env=None) == "multiple"
        assert ask(None, api_key_env=None) == "single"
    assert KEY not in str(other.requests[0].headers)
    assert home.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("values", "variables", "problem"),
    [
        ({"base_url": None}, {}, "neither base_url nor"),
        ({"base_url": None}, {"OPENAI_BASE_URL": "127.0.0.1:8000"}, "must start with http"),
        ({"model": None}, {}, "model is not"),
        ({"api_key_env": "UNSET_SCREEN_KEY"}, {}, "is not set"),
        ({"api_key_env": "SCREEN_KEY"}, {"SCREEN_KEY": f"“{KEY}”"}, "cannot be sent"),
        ({"api_key_env": KEY}, {}, "api_key_env"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, {}, "stored with the dataset"),
        ({"base_url": f"http://:{KEY}@127.0.0.1/v1"}, {}, "stored with the dataset"),
        ({"base_url": f"{UNUSED_URL}?key={KEY}"}, {}, "stored with the dataset"),
    ],
)
def test_bad_settings_are_refused_without_echoing_a_key(monkeypatch, values, variables, problem):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(GlowkitError, match=problem) as caught:
        ScreenSettings.check({"model": "eyes", "base_url": UNUSED_URL} | values)
    assert KEY not in str(caught.value)


def test_the_rate_limit_counts_retries(monkeypatch):
    waits = []
    monkeypatch.setattr(screen, "time", SimpleNamespace(monotonic=lambda: 0, sleep=waits.append))
    with vlm_server([error(429), "huh", "single"]) as server:
        assert ask(server.url, requests_per_minute=30) == "single"
    assert waits == [0, 2, 2]
