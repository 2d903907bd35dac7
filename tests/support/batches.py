"""Forward passes laid out as vLLM lays them out, for testing the decoder without it."""

from types import MappingProxyType

import numpy as np
import torch

from resdec_vllm.core.decoder import Decoder
from resdec_vllm.core.grounding.evidence import Evidence
from resdec_vllm.core.grounding.grounder import Grounder
from resdec_vllm.core.heads import LinearHead, OpaqueHead
from resdec_vllm.core.history.hidden import HiddenHistory
from resdec_vllm.core.history.logits import LogitHistory
from resdec_vllm.core.history.ring import Capacity, Outputs
from resdec_vllm.core.params import MAX_WINDOW
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import SlotTable
from resdec_vllm.core.vocabulary import read_vocabulary


def decoder_for(
    kind, slots, weight, drafts=0, window=MAX_WINDOW, shifts_lone=False, grounded=False
):
    """`kind` names the exact history's head, or is the compact history's width."""
    capacity = Capacity(slots, window, drafts)
    if isinstance(kind, int):
        history = LogitHistory(capacity, logits_by(weight), weight, kind)
    elif kind == "opaque":
        history = HiddenHistory(capacity, OpaqueHead(logits_by(weight), len(weight)), weight)
    else:
        head = LinearHead(weight, dtype=torch.float32 if kind == "float32" else None)
        history = HiddenHistory(capacity, head, weight)
    table, grounder, vocabulary = SlotTable(slots, weight.device), None, None
    if grounded:
        grounder = Grounder(table, Evidence(table, 0, logits_by(weight), weight))
        vocabulary = read_vocabulary(SPELLER, len(weight))
    return Decoder(table, history, shifts_lone, grounder, vocabulary)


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
