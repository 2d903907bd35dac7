"""What an answer should be, by transformers and the float64 reference."""

from tests.support import reference


def params_of(decoding):
    """The reference's arguments for a `decoding` value, or None for standard decoding."""
    if decoding in (None, "standard"):
        return None
    return {} if decoding == "resdec" else {k: v for k, v in decoding.items() if k != "method"}


def expected_rows(logits, answer_length, decoding, bias=0):
    """The row to draw each token from. `logits` covers the prompt and all but the last token."""
    params = params_of(decoding)
    for end in range(len(logits) - answer_length + 1, len(logits) + 1):
        current = logits[end - 1] + bias
        yield current if params is None else reference.guide(logits[:end], current, **params)


def greedy_tokens(logits, answer_length, decoding, bias=0):
    return [int(row.argmax()) for row in expected_rows(logits, answer_length, decoding, bias)]
