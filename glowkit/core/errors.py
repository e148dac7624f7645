"""The two kinds of error: one stops a command, and the other fails a single asset."""

from typing import Literal

FailureReason = Literal[
    "unreadable",
    "unsupported_format",
    "too_large",
    "download_failed",
    "timeout",
    "crashed",
    "out_of_memory",
    "vlm_error",
    "stage_error",
]


class GlowkitError(Exception):
    """Stops the command. The message is one line that tells the user what to change."""


class SettingsError(GlowkitError, ValueError):
    """A setting has an unknown key or a bad value."""


class NotStoredError(GlowkitError):
    """An asset was stored without the image or the mesh that is asked for."""


class AssetError(Exception):
    """One asset could not be judged. It gets a `failed` row, and the run goes on."""

    def __init__(self, reason: FailureReason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    @property
    def is_lasting(self) -> bool:
        """Whether the same bytes would fail again, in which case a rerun skips them."""
        return self.reason in ("unreadable", "unsupported_format")


class UnavailableError(AssetError):
    """The file could not be reached, so a rerun tries it again."""

    is_lasting = False
