"""What a request asks of the check."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["flag", "drop", "off"]


@dataclass(frozen=True)
class Options:
    action: Action = "flag"
    threshold: float | None = None  # None leaves it to the calibration
    signals: bool = False  # whether each claim comes with what its support was made from
