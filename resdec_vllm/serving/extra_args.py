"""Limits on `extra_args` as a whole. Past them vLLM answers with a 500, or its engine dies."""

from typing import Any

from resdec_vllm.serving.decoding import DecodingError

XARGS = "vllm_xargs"
# Sending a request to worker processes pickles it, which overflows the stack at about 500.
MAX_DEPTH = 64


def _unsafe(field: str, problem: str) -> DecodingError:
    return DecodingError(field, problem, "unsafe_arguments")


def require_object(value: Any, name: str) -> None:
    if not isinstance(value, dict | None):
        raise _unsafe(name, "must be an object")


def require_sendable(arguments: Any, name: str) -> None:
    if arguments is None:
        return
    require_object(arguments, name)
    for key in "kv_transfer_params", "ec_transfer_params":
        require_object(arguments.get(key), f"{name}.{key}")

    pending: list[tuple[object, int]] = [(arguments, 1)]
    while pending:
        value, depth = pending.pop()
        if isinstance(value, dict | list | tuple):
            if depth > MAX_DEPTH:
                raise _unsafe(name, f"is nested more than {MAX_DEPTH} deep")
            inner = [*value, *value.values()] if isinstance(value, dict) else value
            pending += ((each, depth + 1) for each in inner)
        elif isinstance(value, str):
            try:
                value.encode()
            except UnicodeEncodeError:
                raise _unsafe(name, "holds a lone surrogate, which is not text") from None
