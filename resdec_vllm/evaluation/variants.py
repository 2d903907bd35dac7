"""What a run varies and what it holds still: the model, the sampler and the variants."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator

from resdec_vllm.methods import METHODS, Method
from resdec_vllm.serving.decoding import parse_field, to_object


@dataclass(frozen=True)
class Model:
    name: str
    engine: Literal["server", "transformers"]
    dtype: str | None = None
    processor_kwargs: dict[str, Any] | None = None


@dataclass(frozen=True)
class Search:
    """The values that `resdec tune` tries, and the share of images kept to confirm the best."""

    method: str
    values: dict[str, tuple[int | float, ...]]
    held_out: float

    @property
    def defaults(self) -> Method:
        return METHODS[self.method]()


@dataclass(frozen=True)
class Sampler:
    """What all variants share. The model's own sampling defaults play no part."""

    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int = 0


@dataclass(frozen=True)
class Variant:
    """A method with its parameters, or a baseline: standard decoding, with or without `min_p`."""

    # Stored as its `decoding` object.
    method: Annotated[Method | None, PlainValidator(parse_field), PlainSerializer(to_object)] = None
    min_p: float = 0.0

    @property
    def name(self) -> str:
        """Stored answers are filed under it, so it spells out every value."""
        if self.method is None:
            return f"min_p={self.min_p}" if self.min_p else "standard"
        return " ".join([self.method.name, *(f"{k}={v}" for k, v in vars(self.method).items())])

    @property
    def label(self) -> str:
        """The name, less the values that are defaults."""
        defaults = Variant(type(self.method)()).name.split()[1:] if self.method else []
        return " ".join(word for word in self.name.split() if word not in defaults)

    @property
    def decoding(self) -> str | dict[str, object]:
        return "standard" if self.method is None else to_object(self.method)


STANDARD = Variant()


def grid(search: Search, start: Method, names: Sequence[str] = ()) -> list[Variant]:
    """`start` with each combination of the search's values for `names`, by default for all."""
    names = names or list(chain(*start.search_stages))
    combinations = product(*(search.values[name] for name in names))
    return [Variant(start.of(vars(start) | dict(zip(names, c, strict=True)))) for c in combinations]


def with_baselines(
    variants: Sequence[Variant], sampler: Sampler, min_p: float | None = None
) -> list[Variant]:
    """Sampling gains from a method's cut alone, so it also gets a baseline with just a cut."""
    theirs = [each.method.min_p for each in variants if each.method]
    cuts = (theirs if min_p is None else [min_p]) if sampler.temperature else []
    return list(dict.fromkeys([STANDARD, *(Variant(min_p=cut) for cut in cuts), *variants]))
