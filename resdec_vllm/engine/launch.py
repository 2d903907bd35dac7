"""vLLM's own command line, with our defaults: `python -m resdec_vllm.engine.launch serve ...`."""

import os
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from resdec_vllm.engine.cpu import activation
from resdec_vllm.engine.hooks import Hook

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


def main() -> None:
    Hook(
        "vllm.entrypoints.cli.serve",
        "ServeSubcommand.subparser_init",
        ("self", "subparsers"),
        _set_defaults,
    ).install()
    from vllm.entrypoints.cli.main import main as vllm_main

    vllm_main()


if __name__ == "__main__":
    main()
