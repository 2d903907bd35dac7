"""An `openai` client for the user's server, and its errors in words."""

import os
from dataclasses import dataclass, field

import openai
from pydantic import AnyHttpUrl

from resdec_vllm.evaluation.errors import EvaluationError


@dataclass(frozen=True)
class Connection:
    url: str
    api_key: str = field(repr=False)
    timeout: float

    @classmethod
    def to(cls, address: str, api_key: str | None, timeout: float) -> "Connection":
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise EvaluationError("The API key has a character that is not printable ASCII.")
        try:
            url = AnyHttpUrl(address)
        except ValueError:
            raise EvaluationError("--base-url must look like http://127.0.0.1:8000/v1") from None
        return cls(f"{url}v1" if url.path == "/" else str(url), api_key or "unused", timeout)

    def client(self) -> openai.AsyncOpenAI:
        # The client would send the keys and account names in these variables to any server.
        names = [name for name in os.environ if name.startswith("OPENAI_")]
        hidden = {name: os.environ.pop(name) for name in names}
        try:
            # Our own retries first check that it is still the same server.
            return openai.AsyncOpenAI(
                base_url=self.url, api_key=self.api_key, timeout=self.timeout, max_retries=0
            )
        finally:
            os.environ.update(hidden)


def cause_of(error: Exception) -> str:
    if not isinstance(error, openai.APIStatusError):
        return f"{error} {error.__cause__ or ''}".strip()
    message = error.body.get("message") if isinstance(error.body, dict) else None
    cause = f"HTTP {error.status_code}, {str(message or error.body)[:300]}"
    if isinstance(error, openai.AuthenticationError):
        return f"{cause}. Give the server's key in --api-key or VLLM_API_KEY."
    return cause
