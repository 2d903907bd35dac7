"""What a check reports: a response's `verification`."""

from typing import Literal

from pydantic import BaseModel, Field

from resdec_vllm.verification.options import Action

MAX_THINGS = 64
MAX_CHARACTERS = 32_000

Status = Literal["checked", "partly_checked", "not_checked"]
Reason = Literal[
    "no_image",
    "no_text",
    "language",
    "code",
    "not_yes_or_no",
    "context_full",
    "too_many_claims",
    "too_long",
    "failed",
]
MESSAGES: dict[Reason, str] = {
    "no_image": "The request has no image or video.",
    "no_text": "The answer has no text apart from reasoning and tool calls.",
    "language": "Only English can be checked.",
    "code": "A fenced block is checked only if it is JSON.",
    "not_yes_or_no": "The model did not answer a question with yes or no.",
    "context_full": "A question did not fit in the model's context.",
    "too_many_claims": f"Only the first {MAX_THINGS} different things are checked.",
    "too_long": f"Only the first {MAX_CHARACTERS:,} characters are checked.",
    "failed": "The check failed. The server's log has the cause.",
}


class Span(BaseModel):
    """Offsets count code points."""

    text: str
    start: int
    end: int


class CheckedClaim(Span):
    support: float = Field(description="The probability that the thing is in the picture.")
    flagged: bool
    signals: dict[str, float] | None = Field(default=None, exclude_if=lambda value: value is None)


class Dropped(BaseModel):
    text: str
    claims: list[CheckedClaim] = Field(default=[], description="Their offsets count in `text`.")


class Usage(BaseModel):
    """What the check took, beyond the response's own `usage`."""

    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0


class Verification(BaseModel):
    status: Status
    reason: Reason | None = Field(description="Why the answer, or a part of it, is not checked.")
    message: str | None = Field(description="The reason in words.")
    action: Action
    threshold: float
    calibration: str = Field(description='"shipped", "custom" or "default".')
    claims: list[CheckedClaim]
    unchecked: list[Span] = Field(description="Claims and passages that have no score.")
    dropped: list[Dropped]
    nothing_left: bool = Field(description="Whether `drop` removed the whole answer.")
    usage: Usage

    def all_claims(self) -> list[CheckedClaim]:
        return [*self.claims, *(claim for each in self.dropped for claim in each.claims)]


class Verified(BaseModel):
    content: str
    verification: Verification
