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


class Orders(NamedTuple):
    """For one step, by request id. A worker reads before the forward pass, and keeps after it."""

    reads: dict[str, int]
    keeps: dict[str, int]


class VisualPrompt:
    """A grounded request's prompt, as the scheduler sees it."""

    def __init__(self, span: Any) -> None:
        self.start, self.end = int(span.offset), int(span.offset + span.length)
        self.key: bytes | None = None
        self.row: int | None = None  # that has its evidence

    @property
    def longest_hit(self) -> int:
        """A picture without evidence is computed again."""
        return self.start if self.row is None else sys.maxsize


def _key_of(request: Any, end: int) -> bytes:
    """From all that vLLM hashes into the blocks of the prompt's first `end` tokens."""
    from vllm.v1.core.kv_cache_utils import generate_block_hash_extra_keys

    extras, _ = generate_block_hash_extra_keys(request, 0, end, 0)
    return hashlib.sha256(ascii((list(request.all_token_ids[:end]), extras)).encode()).digest()


class EvidenceCache:
    def __init__(self, rows: int) -> None:
        self._capacity = rows
        self._rows: OrderedDict[bytes, int] = OrderedDict()  # least recently used first
        self._unfinished: dict[str, VisualPrompt] = {}  # with a picture still to compute

    def look_up(self, request: Any) -> None:
        """What it finds lasts until `orders_for`, at the end of this step's scheduling."""
        prompt: VisualPrompt = request.resdec_prompt
        prompt.key = prompt.key or _key_of(request, prompt.end)
        prompt.row = self._rows.get(prompt.key)

    def orders_for(self, output: Any, requests: Mapping[str, Any]) -> Orders:
        """Call it once `num_computed_tokens` counts the step that `output` describes."""
        orders = Orders({}, {})
        for new in output.scheduled_new_reqs:
            if (prompt := requests[new.req_id].resdec_prompt) and prompt.key:
                if prompt.row is not None and new.num_computed_tokens > prompt.start:
                    orders.reads[new.req_id] = prompt.row
                    self._rows.move_to_end(prompt.key)
                self._unfinished[new.req_id] = prompt

        for name, prompt in list(self._unfinished.items()):
            if name not in requests or requests[name].resdec_prompt is not prompt:
                del self._unfinished[name]
            elif requests[name].num_computed_tokens >= prompt.end:
                del self._unfinished[name]
                assert prompt.key is not None
                if prompt.key not in self._rows:
                    orders.keeps[name] = self._take_row(prompt.key)
                self._rows.move_to_end(prompt.key)
        return orders

    def clear(self) -> None:
        self._rows.clear()

    def _take_row(self, key: bytes) -> int:
        is_full = len(self._rows) == self._capacity
        row = self._rows.popitem(last=False)[1] if is_full else len(self._rows)
        self._rows[key] = row
        return row
