"""The stages by name, and the verdict that each can pass."""

from typing import Literal, get_args

Stage = Literal["coarse", "emission", "render", "luminous", "screen"]
STAGES: tuple[Stage, ...] = get_args(Stage)


class Rejection(Exception):  # noqa: N818 (a verdict, which is not an error)
    """Raised by the first check that an asset fails."""

    def __init__(self, stage: Stage, reason: str, detail: str) -> None:
        super().__init__(stage, reason, detail)
        self.stage = stage
        self.reason = reason
        self.detail = detail
