"""`resdec serve`."""

import os
import sys
from typing import Annotated

import typer

from resdec_vllm import settings
from resdec_vllm.engine.version import IncompatibleVllmError, require_supported_vllm


def serve(
    context: typer.Context,
    default_decoding: Annotated[
        str | None,
        typer.Option(
            envvar=settings.DEFAULT_DECODING,
            help="For requests with no `decoding`: standard (default), resdec, grounded, or JSON.",
        ),
    ] = None,
    history: Annotated[
        str | None,
        typer.Option(
            envvar=settings.HISTORY,
            help="What is kept of past positions: hidden (default, exact) or logits (approximate).",
        ),
    ] = None,
    history_width: Annotated[
        str | None,
        typer.Option(
            envvar=settings.HISTORY_WIDTH,
            metavar="INTEGER",
            help=f"With --history logits: logits kept for a position ({settings.Settings.width}).",
        ),
    ] = None,
    max_window: Annotated[
        str | None,
        typer.Option(
            envvar=settings.WINDOW_LIMIT,
            metavar="INTEGER",
            help=f"The longest window served ({settings.Settings.max_window}); sizes the history.",
        ),
    ] = None,
    fusion: Annotated[
        str | None,
        typer.Option(
            envvar=settings.FUSION,
            help="on (default) compiles the step at start-up; off starts sooner and runs slower.",
        ),
    ] = None,
    guard: Annotated[
        str | None,
        typer.Option(
            envvar=settings.GUARD,
            help="on (default with an API key) needs the key on every route, and fetches media "
            "only from allowed hosts. With no key, a host beyond loopback needs off.",
        ),
    ] = None,
    open_routes: Annotated[
        str | None,
        typer.Option(
            envvar=settings.OPEN_ROUTES,
            help="With the guard: routes that need no key, separated by commas (/health).",
        ),
    ] = None,
) -> None:
    """Run `vllm serve` on 127.0.0.1 with usage reporting off; on the CPU if there is no GPU.

    Your own flags override every default. `vllm serve --help` lists them.
    """
    from resdec_vllm.engine.cpu import activation

    try:
        require_supported_vllm()
    except IncompatibleVllmError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
    if not context.args:
        context.fail("Name a model, as in: resdec serve HuggingFaceTB/SmolVLM-256M-Instruct")
    if os.environ.get("VLLM_USE_RUST_FRONTEND") == "1":
        context.fail("vLLM's Rust front end would ignore `decoding`. Unset VLLM_USE_RUST_FRONTEND.")

    if (open_routes or "").strip() and not (guard or "").strip():
        guard = "on"
    environment = {"VLLM_NO_USAGE_STATS": "1", **os.environ}
    options = {
        settings.DEFAULT_DECODING: default_decoding,
        settings.HISTORY: history,
        settings.HISTORY_WIDTH: history_width,
        settings.WINDOW_LIMIT: max_window,
        settings.FUSION: fusion,
        settings.GUARD: guard,
        settings.OPEN_ROUTES: open_routes,
    }
    environment |= {name: value for name, value in options.items() if value is not None}
    try:
        settings.read_settings(environment)
    except settings.SettingsError as error:
        context.fail(str(error))
    if activation.is_needed():
        typer.echo("resdec: no GPU found. Serving on the CPU, which is slow.", err=True)
        environment[activation.VARIABLE] = "1"
    # Replacing this process sends signals straight to vLLM. -P keeps the working directory off
    # the import path, as it is for the `vllm` command.
    command = [sys.executable, "-P", "-m", "resdec_vllm.engine.launch", "serve", *context.args]
    os.execve(sys.executable, command, environment)
