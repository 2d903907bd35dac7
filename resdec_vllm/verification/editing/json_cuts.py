"""Choose what to cut from JSON, so that it still parses and still fits its schema."""

import json
from collections.abc import Iterable

from resdec_vllm.verification.editing.pieces import Document, Element, Span
from resdec_vllm.verification.editing.schema import Schema


def choose_cuts(
    text: str, document: Document, doubts: list[bool], schema: Schema | None
) -> list[Span]:
    """The spans of the answer to cut from `document`, whose text is `text`."""
    holders = zip(document.holders, doubts, strict=True)
    wanted = list(dict.fromkeys(holder for holder, doubted in holders if holder and doubted))
    if not wanted:
        return []
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return []
    if schema is None:
        return _spans(wanted)
    gone: list[Element] = []
    for element in wanted:
        if schema.spent:
            break
        if schema.accepts(_without(text, document.start, _spans([*gone, element]))):
            gone.append(element)
    return _spans(gone)


def _spans(elements: Iterable[Element]) -> list[Span]:
    """The elements with one comma each, in order and without overlaps."""
    gone = set(elements)
    spans = []
    for array in {element.array for element in gone}:
        every = array.elements
        last = max((i for i, element in enumerate(every) if element not in gone), default=None)
        if last is None:
            spans.append((array.start, array.end))
            continue
        spans += [(every[i].start, every[i + 1].start) for i in range(last) if every[i] in gone]
        if every[-1] in gone:
            spans.append((every[last].end, every[-1].end))
    outermost: list[Span] = []
    for span in sorted(spans):
        if not outermost or span[0] >= outermost[-1][1]:
            outermost.append(span)
    return outermost


def _without(text: str, origin: int, spans: list[Span]) -> str:
    edges = [0, *(edge - origin for span in spans for edge in span), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
