"""The grounded method of docs/algorithm.md, in float64. Shares no code with the package."""

import math
from dataclasses import dataclass

import torch


@dataclass
class Sequence:
    """`raw` has the model's logits at each position, and `spell` gives a token's text."""

    raw: torch.Tensor
    tokens: list[int]
    prompt_length: int
    image_positions: list[int]
    spell: object

    def evidence(self):
        rows = self.raw[self.image_positions].double().log_softmax(1)
        return rows.where(rows > -64, -64).amax(0)

    def guide(self, t, current=None, *, alpha=0.4, beta=0.03, novelty=2.5):
        """The row that the token after position `t` is drawn from."""
        current = (self.raw[t] if current is None else current).double()
        if not self.image_positions:
            return current
        best = current.sort(descending=True, stable=True).indices[:32].tolist()
        pool = [j for j in best if math.isfinite(current[j])]
        least = math.log(beta) if beta else -math.inf
        head = [j for j in pool if current[j] - current[pool[0]] >= least] or best
        row = torch.full_like(current, -math.inf)
        row[head] = current[head]

        answer = self.tokens[self.prompt_length : t + 1]
        words = [j for j in head if self._is_word(j)] if pool else []
        leader = self.spell(best[0]).strip()
        is_lone_capital = len(leader) == 1 and leader.isupper()
        leaders = {best[0], *(j for j in best if current[j] == current[best[0]])}
        if leaders - {*words} or is_lone_capital or not self._ends_in_prose(answer):
            return row
        prompt = self.tokens[: self.prompt_length][-4096:]
        if len(answer) < 2 or any(
            prompt[i : i + 3] == [*answer[-2:], best[0]] for i in range(len(prompt))
        ):
            return row
        new = torch.tensor([j not in answer[-512:] for j in words])
        scores = current[words] + alpha * self.evidence()[words] + novelty * new.double()
        row[words] = scores - scores.max() + current[best[0]]
        return row

    def _is_word(self, token):
        text = self.spell(token)
        return text.removeprefix(" ").isalpha() and (text[0] == " " or text[0].isupper())

    def _ends_in_prose(self, answer):
        def is_letters(text):
            return text.removeprefix(" ").isalpha()

        def is_pause(text):
            return text != "" and text.rstrip("\n") in ("", *",.;!?")

        before, last = ["", "", *map(self.spell, answer[-2:])][-2:]
        return is_letters(last) or (is_pause(last) and (is_letters(before) or is_pause(before)))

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


def sequence_of(model, tokenizer, prompt, answer, logits):
    """For a byte-level tokenizer. `logits` covers the prompt and all but the last token."""
    media = {getattr(model.config, f"{kind}_token_id", None) for kind in ("image", "video")}
    images = [at for at, token in enumerate(prompt) if token in media]
    return Sequence(logits, prompt + answer, len(prompt), images, lambda j: tokenizer.decode([j]))
