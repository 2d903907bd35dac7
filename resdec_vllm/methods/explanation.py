"""What `resdec explain` gives a method, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

    from resdec_vllm.runtime.generate_call import ImageStates

# How many tokens a change lists.
RIVALS = 5


class Layout(NamedTuple):
    """Where in the picture each image position lies."""

    arrange: Callable[[Any], Any]  # from an array with a value for each position, to a grid
    # The part of the picture that the grid covers, as shares of its width and its height.
    covers: tuple[float, float] = (1, 1)


class Trace(NamedTuple):
    """One greedy answer."""

    prompt: list[int]  # its tokens that have logits
    answer: list[int]
    steps: Mapping[int, Any]  # what the method's processor showed at each token that it changed
    name: Callable[[int], str]  # of a token
    picture: Image
    image_states: ImageStates | None
    layout: Layout | None


class Change(Protocol):
    """Why a method changed one token."""

    legend: ClassVar[str]  # how to read any change's plot
    caption: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]

    def rows(self) -> Iterator[Sequence[str | float]]:
        """Each begins with a token: the model's choice, the method's, and then other rivals."""

    def plot(self, figure: Figure) -> None: ...
