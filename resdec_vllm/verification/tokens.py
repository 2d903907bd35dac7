"""From probes to token ids, the same for every engine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from resdec_vllm.verification.probes import Probe
from resdec_vllm.verification.thoughts import closing_for

# The chat templates of reasoning models have one of these switches.
THINKING_OFF = {"enable_thinking": False, "thinking": False}
_PROMPT_END = 4  # tokens


def shared_length(*sequences: Sequence[int]) -> int:
    columns = enumerate(zip(*sequences, strict=False))
    return next((at for at, tokens in columns if len({*tokens}) > 1), min(map(len, sequences)))


class Expansion(NamedTuple):
    """A prompt before and after a processor has given each picture its many tokens."""

    short: Sequence[int]
    long: Sequence[int]
    media_end: int  # in `long`

    def of(self, other: Sequence[int]) -> list[int] | None:
        """Another prompt's expansion, if it parts from this one only after the last picture."""
        shared = shared_length(self.short, other)
        cut = len(self.long) - (len(self.short) - shared)
        if cut < self.media_end or list(self.long[cut:]) != list(self.short[shared:]):
            return None
        return [*self.long[:cut], *other[shared:]]


class Endings:
    """What follows a rendered prompt in a probe."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._reserved = {*tokenizer.all_special_ids, *tokenizer.get_added_vocab().values()}

    def opens_thought(self, prompt: Sequence[int]) -> bool:
        return bool(closing_for(self._end_of(prompt)))

    def of(self, probe: Probe, prompt: Sequence[int]) -> list[int]:
        end = self._end_of(prompt)
        closing = self._encode(closing_for(end))
        if probe.kind == "question":
            return closing
        # After "Assistant:" a model begins with a space, which a stored answer has lost. And a
        # space before a word is part of that word's token, which is the one to be predicted.
        text = f" {probe.text.lstrip(' ')}" if end.endswith(":") else probe.text
        # An answer's "<image>" or "<|im_end|>" is only text, and must not act as a token.
        return closing + [t for t in self._encode(text.rstrip(" ")) if t not in self._reserved]

    def _end_of(self, prompt: Sequence[int]) -> str:
        known = [token for token in prompt[-_PROMPT_END:] if 0 <= token < len(self._tokenizer)]
        return str(self._tokenizer.decode(known, skip_special_tokens=False))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False)) if text else []
