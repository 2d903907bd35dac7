"""A third method, which the package knows nothing of: of two close tokens, it takes the second."""

from dataclasses import dataclass

import torch

from resdec_vllm.methods import METHODS
from resdec_vllm.methods.base import Method, Parameter
from resdec_vllm.runtime import pool
from resdec_vllm.runtime.stages import stage
from resdec_vllm.runtime.state import Size, State


@dataclass(frozen=True)
class RunnerUp(Method):
    name = "runner_up"
    title = "Runner-up decoding"
    search_stages = (("bonus",),)
    pool_size = 2

    bonus: float = Parameter(0.25, 0, 9, "What the second token gains.", (0.25, 1)).field()

    @classmethod
    def new_state(cls, worker):
        return RunnerUpState(worker.table.on_device)

    def logits_processor(self, call):
        def process(_input_ids, scores):
            ids, current = pool.unpack(pool.top_keys(scores, None, 2))
            guided = current + torch.tensor([0, self.bonus])
            return torch.full_like(scores, -torch.inf).scatter(1, ids, guided)

        return process


class RunnerUpState(State):
    sizes = (Size(RunnerUp.name, 2),)

    def __init__(self, table):
        self._table = table

    def guide(self, keys, places, size, outputs, run):
        return run(favour_second, keys, places, self._table)

    def working_bytes(self, rows, size, fused):
        return 100 * rows

    def examples(self, size):
        return [RunnerUp()]


@stage(1, 1, 0)
def favour_second(keys, places, table):
    ids, current = pool.unpack(keys)
    return ids, current + table[places[:, 0], :1] * torch.arange(2, device=keys.device)


def register():
    METHODS[RunnerUp.name] = RunnerUp


def as_a_plugin(folder):
    """A folder for PYTHONPATH, from which each of vLLM's processes calls `register`."""
    (found := folder / "toy-1.dist-info").mkdir()
    (found / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (found / "entry_points.txt").write_text(f"[vllm.general_plugins]\ntoy = {__name__}:register\n")
    return folder


def expected_tokens(logits, bonus):
    values, ids = logits.topk(2)
    return ids[:, 1].where(values[:, 1] + bonus > values[:, 0], ids[:, 0]).tolist()
