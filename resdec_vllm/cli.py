"""The `resdec` command."""

import os
import sys

import typer

from resdec_vllm.engine.cpu import activation
from resdec_vllm.engine.version import IncompatibleVllmError, require_supported_vllm

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def main() -> None:
    """Residual Decoding (ResDec) for stock vLLM."""


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    options_metavar="MODEL [any vllm serve flag]",
)
def serve(context: typer.Context) -> None:
    """Run `vllm serve` on 127.0.0.1 with usage reporting off; on the CPU if there is no GPU.

    Your own flags override every default. `vllm serve --help` lists them.
    """
    try:
        require_supported_vllm()
    except IncompatibleVllmError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
    if not context.args:
        context.fail("Name a model, as in: resdec serve HuggingFaceTB/SmolVLM-256M-Instruct")
    if os.environ.get("VLLM_USE_RUST_FRONTEND") == "1":
        context.fail("vLLM's Rust front end would ignore `decoding`. Unset VLLM_USE_RUST_FRONTEND.")

    environment = {"VLLM_NO_USAGE_STATS": "1", **os.environ}
    if activation.is_needed():
        typer.echo("resdec: no GPU found. Serving on the CPU, which is slow.", err=True)
        environment[activation.VARIABLE] = "1"
    # Replacing this process sends signals straight to vLLM. -P keeps the working directory off
    # the import path, as it is for the `vllm` command.
    command = [sys.executable, "-P", "-m", "resdec_vllm.engine.launch", "serve", *context.args]
    os.execve(sys.executable, command, environment)
