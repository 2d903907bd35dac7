"""A step's report travels with its tokens: from a worker, through the scheduler, to an API process.

vLLM sends one tensor rank's output, once, and across machines. So nothing is counted twice, and
nothing is left behind when the engine goes idle.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs

from resdec_vllm.core.tally import Report
from resdec_vllm.engine.hooks import Hook
from resdec_vllm.metrics import metrics

# The engine's messages have no spare field, so a report poses as the output of a request. Any
# reader but ours drops it, as it does an aborted request's.
_NO_REQUEST = "resdec: a step's report"


def _leave_worker(original: Callable[..., Any], runner: Any, grammar_output: Any) -> Any:
    output = original(runner, grammar_output)
    processor = getattr(runner, "resdec_processor", None)
    if processor is None or (tally := processor.take_tally()) is None:
        return output
    from resdec_vllm.engine.monitoring.outputs import TalliedOutput

    return TalliedOutput(output, tally)


def _leave_scheduler(
    original: Callable[..., dict[int, Any]],
    scheduler: Any,
    scheduler_output: Any,
    model_runner_output: Any,
) -> dict[int, Any]:
    by_client = original(scheduler, scheduler_output, model_runner_output)
    report = getattr(model_runner_output, "resdec_report", None)
    if report and any(report):
        if not by_client:
            by_client[0] = EngineCoreOutputs()
        message = next(iter(by_client.values()))
        message.outputs.append(
            EngineCoreOutput(_NO_REQUEST, [], kv_transfer_params=report._asdict())
        )
    return by_client


async def _arrive(original: Callable[[Any], Awaitable[Any]], client: Any) -> Any:
    message = await original(client)
    if message.outputs and message.outputs[-1].request_id == _NO_REQUEST:
        metrics().count_step(Report(**message.outputs.pop().kv_transfer_params))
    return message


HOOKS = (
    Hook(
        "vllm.v1.worker.gpu.model_runner",
        "GPUModelRunner.sample_tokens",
        ("self", "grammar_output"),
        _leave_worker,
    ),
    Hook(
        "vllm.v1.core.sched.scheduler",
        "Scheduler.update_from_output",
        ("self", "scheduler_output", "model_runner_output"),
        _leave_scheduler,
    ),
    Hook("vllm.v1.engine.core_client", "AsyncMPClient.get_output_async", ("self",), _arrive),
)
