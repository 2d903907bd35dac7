"""What a run varies and what it holds still: the model, the sampler and the methods."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, product
from typing import Any, ClassVar, Literal

from resdec_vllm.core.params import AnyParams, GroundedParams, Params
from resdec_vllm.decoding import to_object


@dataclass(frozen=True)
class Model:
    name: str
    engine: Literal["server", "transformers"]
    dtype: str | None = None
    processor_kwargs: dict[str, Any] | None = None


@dataclass(frozen=True)
class ResDecSearch:
    """The values that `resdec tune` tries, and the share of images kept to confirm the best."""

    defaults: ClassVar[AnyParams] = Params()
    # The parameters that are searched together, in turn.
    stages: ClassVar[tuple[tuple[str, ...], ...]] = ("alpha", "beta"), ("window", "candidates")

    alpha: tuple[float, ...]
    beta: tuple[float, ...]
    window: tuple[int, ...]
    candidates: tuple[int, ...]
    held_out: float


@dataclass(frozen=True)
class GroundedSearch:
    defaults: ClassVar[AnyParams] = GroundedParams()
    stages: ClassVar[tuple[tuple[str, ...], ...]] = ("alpha", "novelty"), ("beta",)

    alpha: tuple[float, ...]
    beta: tuple[float, ...]
    novelty: tuple[float, ...]
    held_out: float


Search = ResDecSearch | GroundedSearch


@dataclass(frozen=True)
class Sampler:
    """What all methods share. The model's own sampling defaults play no part."""

    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int = 0


@dataclass(frozen=True)
class Method:
    """At most one of its fields is set."""

    resdec: Params | None = None
    min_p: float = 0.0
    grounded: GroundedParams | None = None

    @classmethod
    def of(cls, params: AnyParams) -> "Method":
        return cls(params) if isinstance(params, Params) else cls(grounded=params)

    @property
    def params(self) -> AnyParams | None:
        """None for a baseline."""
        return self.resdec or self.grounded

    @property
    def name(self) -> str:
        """Stored answers are filed under it, so it spells out every value."""
        if (params := self.params) is None:
            return f"min_p={self.min_p}" if self.min_p else "standard"
        return " ".join([params.method, *(f"{k}={v}" for k, v in asdict(params).items())])

    @property
    def label(self) -> str:
        """The name, less the values that are defaults."""
        defaults = Method.of(type(self.params)()).name.split()[1:] if self.params else []
        return " ".join(word for word in self.name.split() if word not in defaults)

    @property
    def decoding(self) -> str | dict[str, object]:
        params = self.params
        return "standard" if params is None else to_object(params)


STANDARD = Method()


def grid(search: Search, start: AnyParams, names: Sequence[str] = ()) -> list[Method]:
    """`start` with each combination of the search's values for `names`, by default for all."""
    names = names or list(chain(*search.stages))
    combinations = product(*(getattr(search, name) for name in names))
    return [Method.of(replace(start, **dict(zip(names, c, strict=True)))) for c in combinations]


def with_baselines(
    methods: Sequence[Method], sampler: Sampler, min_p: float | None = None
) -> list[Method]:
    """Sampling gains from a method's cut alone, so it also gets a baseline with just a cut."""
    betas = [method.params.beta for method in methods if method.params]
    cuts = (betas if min_p is None else [min_p]) if sampler.temperature else []
    return list(dict.fromkeys([STANDARD, *(Method(min_p=cut) for cut in cuts), *methods]))
