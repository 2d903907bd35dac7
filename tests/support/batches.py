"""Forward passes laid out as vLLM lays them out, for testing the decoder without it."""

from types import MappingProxyType

import numpy as np
import torch

from benchmarks.batches import decoder_of
from resdec_vllm.methods.resdec import MAX_WINDOW
from resdec_vllm.runtime.heads import LinearHead, OpaqueHead
from resdec_vllm.runtime.schedule import Outputs, Schedule
from resdec_vllm.runtime.state import Request
from resdec_vllm.runtime.vocabulary import read_vocabulary


def decoder_for(
    kind, slots, weight, drafts=0, window=MAX_WINDOW, shifts_lone=False, grounded=False
):
    """`kind` names the exact history's head, or is the compact history's width."""
    options = {"window": window, "rows_per_request": 1 + drafts, "shows_logits": shifts_lone}
    if isinstance(kind, int):
        options["width"] = kind
    elif kind == "opaque":
        options["head"] = OpaqueHead(logits_by(weight), len(weight))
    elif kind == "float32":
        options["head"] = LinearHead(weight, dtype=torch.float32)
    if grounded:
        options["methods"] = "resdec", "grounded"
        options["vocabulary"] = read_vocabulary(SPELLER, len(weight)).to(weight.device)
    return decoder_of(weight, slots, **options)


def admit(decoder, slot, method, *details):
    """`details` are the rest of a `Request`."""
    decoder.table.release(slot)
    if method:
        decoder.admit(Request(slot, method, *details))


class Speller:
    """The vocabulary of those decoders: a few rare tokens, and ten texts over and over."""

    COMMON = " cat", " the", "Cup", " image", "ing", " big", " 7", ".", " bus", " red"
    RARE = MappingProxyType(dict(enumerate(['":', " not", *'",{?7Qz'], start=100)))

    def __len__(self):
        return 10**6

    def decode(self, tokens):
        return "".join(self.RARE.get(token, self.COMMON[token % 10]) for token in tokens)

    def encode(self, text, add_special_tokens=False):
        return [t for t, each in (*enumerate(self.COMMON), *self.RARE.items()) if each == text]


SPELLER = Speller()
THE_IMAGE, KEY_END = [1, 3], 100


def logits_by(weight):
    return lambda states: states @ weight.T


def forward_pass(states, weight, slots, spans, draws=1):
    """Each request computes the positions in its span, and draws from the last `draws` of them."""
    device = weight.device
    lengths = np.array([len(span) for span in spans])
    ends = lengths.cumsum()
    tokens = [t for first, end in zip(ends - draws, ends, strict=True) for t in range(first, end)]
    tokens = torch.tensor(tokens, device=device)
    schedule = Schedule(
        torch.tensor(slots, device=device),
        torch.tensor([0, *ends], dtype=torch.int32, device=device),
        torch.tensor([p for span in spans for p in span] + [0, 0, 0], device=device),
        torch.zeros(ends[-1] + 3, dtype=torch.int32, device=device),
        np.array(slots),
        lengths,
        lengths > draws,
        np.array([span.start for span in spans]),
    )
    return Outputs(states, states[tokens] @ weight.T, tokens), schedule
