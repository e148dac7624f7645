"""The two kinds of error: one stops a command, the other costs a single asset."""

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
]


class GlowkitError(Exception):
    """Stops the command. The message is one line that tells the user what to change."""


class SettingsError(GlowkitError, ValueError):
    """A setting has an unknown key or a bad value."""


class AssetError(Exception):
    """No verdict could be reached on one asset; it becomes a `failed` row."""

    def __init__(self, reason: FailureReason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    @property
    def is_lasting(self) -> bool:
        """Whether the same bytes would fail again, so that a rerun need not try."""
        return self.reason in ("unreadable", "unsupported_format")


class UnavailableError(AssetError):
    """The file could not be reached, which says nothing of its content."""

    is_lasting = False
