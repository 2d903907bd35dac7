"""A worker's output, with room for a report."""

from dataclasses import dataclass, fields
from typing import Any

from vllm.v1.outputs import AsyncModelRunnerOutput, ModelRunnerOutput

from resdec_vllm.core.tally import Report, Tally

_FIELDS = [field.name for field in fields(ModelRunnerOutput)]


@dataclass(slots=True)
class ReportedOutput(ModelRunnerOutput):
    resdec_report: Report | None = None


class TalliedOutput(AsyncModelRunnerOutput):
    def __init__(self, inner: AsyncModelRunnerOutput, tally: Tally) -> None:
        self._inner, self._tally = inner, tally

    def get_output(self) -> ReportedOutput:
        # This waits for the step's tokens, and the tally was on its way before them.
        output = self._inner.get_output()
        reported = ReportedOutput(*[getattr(output, name) for name in _FIELDS])
        reported.resdec_report = self._tally.report(map(len, output.sampled_token_ids))
        return reported

    def get_kv_connector_output(self) -> Any:
        return self._inner.get_kv_connector_output()
