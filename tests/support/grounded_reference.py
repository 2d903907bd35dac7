"""The grounded method of docs/algorithm.md, in float64. It shares only the lists of words."""

import math
import string
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import torch

from resdec_vllm.runtime import english

PROSE = {*string.ascii_letters, *string.digits, *string.whitespace, *",.;:!?'()*#/%&-"}


@cache
def first_tokens_of_fixed_words(tokenizer):
    forms = (
        form for word in english.FIXED for form in (" " + word, " " + word.title(), word.title())
    )
    return {t for form in forms for t in tokenizer.encode(form, add_special_tokens=False)[:1]}


def is_fixed(text):
    return text.strip().lower() in english.FIXED


def is_letters(text):
    return text.isascii() and text.isalpha()


def is_word(tokenizer, token, capital=False):
    text = tokenizer.decode([token])
    bare = text.removeprefix(" ")
    if not is_letters(bare) or is_fixed(text) or token in first_tokens_of_fixed_words(tokenizer):
        return False
    if capital:
        return bare == "A" or (len(bare) > 1 and bare.istitle() and bare[1:].islower())
    return text != bare and bare.islower()


def best_tokens(current):
    return current.sort(descending=True, stable=True).indices[:32].tolist()


def traded(current, scores):
    """`scores` has the movable tokens, best first."""
    best, row = best_tokens(current), current.double().clone()
    if all(j in scores for j in best if not current[j] < current[best[0]]):
        row[sorted(scores, key=scores.get, reverse=True)] = row[list(scores)]
    return row


def is_in_free_string(tokenizer, current):
    def is_allowed(text):
        return math.isfinite(current[tokenizer.encode(text, add_special_tokens=False)[0]])

    return not is_allowed('":') and all(map(is_allowed, '",{?7Qz'))


def under_constraint(tokenizer, current, guided):
    """What a method's row becomes where a grammar has masked `current`."""
    if not is_in_free_string(tokenizer, current):
        return current.double()
    words = [j for j in best_tokens(current) if is_word(tokenizer, j)]
    return traded(current, {j: float(guided[j]) for j in words if math.isfinite(guided[j])})


@dataclass
class Sequence:
    """`raw` has the model's logits at each position."""

    raw: torch.Tensor
    tokens: list[int]
    prompt_length: int
    image_positions: list[int]
    tokenizer: object
    constrained: bool = False
    evidence_type: torch.dtype = torch.float64

    def evidence(self):
        rows = self.raw[self.image_positions].double().log_softmax(1)
        return rows.where(rows > -64, -64).amax(0).to(self.evidence_type).double()

    def guide(self, t, current=None, *, alpha=0.4, beta=0.03, novelty=2.5):
        """The row that the token after position `t` is drawn from."""
        current = (self.raw[t] if current is None else current).double()
        prompt, answer = self.tokens[: self.prompt_length], self.tokens[self.prompt_length : t + 1]
        texts = [self.tokenizer.decode([token]) for token in answer]
        if not self.image_positions or not self._is_description(texts):
            return current
        last = texts[-1]
        capital = last.rstrip("\n") in ("", ".", "!", "?")
        if not (capital or last == "," or is_letters(last.removeprefix(" "))):
            return current
        if last.strip().lower() in english.ATTRIBUTES:
            return current
        if capital and not self._may_end_a_sentence(answer[-2]):
            return current

        pool = [j for j in best_tokens(current) if math.isfinite(current[j])]
        least, evidence = math.log(beta) if beta else -math.inf, self.evidence()
        scores = {
            j: float(current[j] + alpha * evidence[j]) + novelty * (j not in answer)
            for j in pool
            if current[j] - current[pool[0]] >= least
            and j not in prompt
            and is_word(self.tokenizer, j, capital)
        }
        row = traded(current, scores)
        return under_constraint(self.tokenizer, current, row) if self.constrained else row

    def _may_end_a_sentence(self, token):
        text = self.tokenizer.decode([token])
        if text.strip().lower() in english.ATTRIBUTES or is_word(self.tokenizer, token, True):
            return False
        return is_letters(text.removeprefix(" ")) or text.rstrip("\n") in ("", *",.!?")

    def _is_description(self, texts):
        allowed = PROSE | set('"{}[]_' * self.constrained)
        words = [text.strip().lower() for text in texts]
        return (
            len(texts) <= 512
            and all(text and set(text) <= allowed for text in texts)
            and not english.STOPS & {*words}
            and any(a in ("the", "this") and b in english.PICTURES for a, b in pairwise(words))
        )

    def rows(self, decoding):
        """One for each token of the answer."""
        params = {} if decoding == "grounded" else dict(decoding)
        params.pop("method", None)
        return [self.guide(t, **params) for t in range(self.prompt_length - 1, len(self.raw))]

    def assert_greedy(self, decoding):
        """Asserts that every token is the reference's. Returns how many were not the model's."""
        answer = self.tokens[self.prompt_length :]
        assert answer == [int(row.argmax()) for row in self.rows(decoding)], decoding
        return int((self.raw[self.prompt_length - 1 :].argmax(1) != torch.tensor(answer)).sum())


def sequence_of(model, tokenizer, prompt, answer, logits, pictures=1):
    """For a byte-level tokenizer. `logits` covers the prompt and all but the last token."""
    media = {getattr(model.config, f"{kind}_token_id", None) for kind in ("image", "video")}
    images = [at for at, token in enumerate(prompt) if token in media and pictures == 1]
    return Sequence(logits, prompt + answer, len(prompt), images, tokenizer)
