"""Which prompts' evidence the workers still have. The scheduler decides, and the workers copy.

A worker runs steps in order, so evidence that was scheduled to be kept is there for any later step.
"""

import hashlib
import sys
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from vllm.config import VllmConfig

MOST_ROWS = 256
_ROWS_PER_SLOT = 8


def cached_rows(config: "VllmConfig") -> int:
    """From the config alone, so that the scheduler and the workers cannot disagree."""
    if not config.cache_config.enable_prefix_caching:
        return 0
    return int(min(MOST_ROWS, _ROWS_PER_SLOT * config.scheduler_config.max_num_seqs))


class Hit(NamedTuple):
    row: int
    spans: int  # it covers this many of the prompt's first images and videos


class Orders(NamedTuple):
    """For one step, by request id. A worker reads before the forward pass, and keeps after it."""

    reads: dict[str, Hit]
    keeps: dict[str, int]


class VisualPrompt:
    """A grounded request's prompt, as the scheduler sees it."""

    def __init__(self, spans: list[Any]) -> None:
        self.spans = spans
        self.ends = [span.offset + span.length for span in spans]
        self.keys: list[bytes] = []
        self.hit: Hit | None = None

    @property
    def longest_hit(self) -> int:
        """Images without evidence are computed again."""
        covered = self.hit.spans if self.hit else 0
        return int(self.spans[covered].offset) if covered < len(self.spans) else sys.maxsize

    def identify(self, request: Any) -> None:
        """A key for the prompt up to each span's end, from all that vLLM hashes into its blocks."""
        from vllm.v1.core.kv_cache_utils import generate_block_hash_extra_keys

        digest, feature = hashlib.sha256(), 0
        for start, end in zip([0, *self.ends], self.ends, strict=False):
            extras, feature = generate_block_hash_extra_keys(request, start, end, feature)
            digest.update(ascii((list(request.all_token_ids[start:end]), extras)).encode())
            self.keys.append(digest.digest())


class EvidenceCache:
    def __init__(self, rows: int) -> None:
        self._capacity = rows
        self._rows: OrderedDict[bytes, int] = OrderedDict()  # least recently used first
        self._unfinished: dict[str, VisualPrompt] = {}  # with images still to compute

    def look_up(self, request: Any) -> None:
        """What it finds lasts until `orders_for`, at the end of this step's scheduling."""
        prompt: VisualPrompt = request.resdec_prompt
        if not prompt.keys:
            prompt.identify(request)
        hits = [Hit(self._rows[k], at) for at, k in enumerate(prompt.keys, 1) if k in self._rows]
        prompt.hit = hits[-1] if hits else None

    def orders_for(self, output: Any, requests: Mapping[str, Any]) -> Orders:
        """Call it once `num_computed_tokens` counts the step that `output` describes."""
        orders = Orders({}, {})
        for new in output.scheduled_new_reqs:
            if (prompt := requests[new.req_id].resdec_prompt) and prompt.keys:
                if prompt.hit and new.num_computed_tokens > prompt.spans[0].offset:
                    orders.reads[new.req_id] = prompt.hit
                    self._rows.move_to_end(prompt.keys[prompt.hit.spans - 1])
                self._unfinished[new.req_id] = prompt

        for name, prompt in list(self._unfinished.items()):
            if name not in requests or requests[name].resdec_prompt is not prompt:
                del self._unfinished[name]
            elif requests[name].num_computed_tokens >= prompt.ends[-1]:
                del self._unfinished[name]
                if (key := prompt.keys[-1]) not in self._rows:
                    orders.keeps[name] = self._take_row(key)
                self._rows.move_to_end(key)
        return orders

    def clear(self) -> None:
        self._rows.clear()

    def _take_row(self, key: bytes) -> int:
        is_full = len(self._rows) == self._capacity
        row = self._rows.popitem(last=False)[1] if is_full else len(self._rows)
        self._rows[key] = row
        return row
