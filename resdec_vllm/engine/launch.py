"""vLLM's own command line, with our defaults: `python -m resdec_vllm.engine.launch serve ...`."""

import os
import socket
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

from resdec_vllm.engine.cpu import activation
from resdec_vllm.engine.hooks import Hook
from resdec_vllm.settings import GUARD, SettingsError, current_settings

_DEFAULTS = {"host": os.environ.get("RESDEC_HOST") or "127.0.0.1"}
_CPU_DEFAULTS = {
    "dtype": "float32",
    "enforce_eager": True,
    "block_size": 32,
    "max_model_len": -1,  # as much as fits in the KV cache
    "max_num_seqs": 8,
    "kv_cache_memory_bytes": 1_000_000_000,
    # Splitting turns one image into as many as 17, at seconds each.
    "mm_processor_kwargs": {"do_image_splitting": False},
}


def _set_defaults(original: Callable[..., ArgumentParser], *args: Any) -> ArgumentParser:
    # As parser defaults, these yield to every spelling of a flag and to a --config file.
    parser = original(*args)
    parser.set_defaults(**_DEFAULTS, **(_CPU_DEFAULTS if activation.is_active() else {}))
    return parser


def _choose_guard(original: Callable[..., None], command: Any, args: Any) -> None:
    """Only now that vLLM has read its flags and its --config file are the key and host known."""
    from vllm.entrypoints.cli.serve import starts_headless

    from resdec_vllm.engine import guard

    if os.environ.get(GUARD, "").strip() or starts_headless(args):
        return original(command, args)
    # An empty --api-key is a key that went missing, which the guard reports.
    if args.api_key or os.environ.get("VLLM_API_KEY"):
        os.environ[GUARD] = "on"
        current_settings.cache_clear()
        current_settings()  # The guard rules out some other settings.
        guard.install()
        return guard.validate(original, command, args)
    if not ((args.uds and not args.grpc) or _is_loopback(args.host)):
        raise SettingsError(
            GUARD,
            f"the host {args.host!r} is beyond loopback, and the server has no API key. "
            "Set VLLM_API_KEY, or pass --guard off to serve everyone who can reach it",
        )
    return original(command, args)


def _is_loopback(host: str | None) -> bool:
    try:
        # No host means every interface.
        addresses = socket.getaddrinfo(host or "0.0.0.0", None)
    except (OSError, UnicodeError):
        return False
    return all(ip_address(address[0]).is_loopback for *_, address in addresses)


def main() -> None:
    module = "vllm.entrypoints.cli.serve"
    Hook(module, "ServeSubcommand.subparser_init", ("self", "subparsers"), _set_defaults).install()
    Hook(module, "ServeSubcommand.validate", ("self", "args"), _choose_guard).install()
    from vllm.entrypoints.cli.main import main as vllm_main

    try:
        vllm_main()
    except SettingsError as error:
        sys.exit(f"resdec: {error}")


if __name__ == "__main__":
    main()
