"""Our logger. It is under "vllm", so that it follows vLLM's logging settings."""

from vllm.logger import init_logger

logger = init_logger("vllm.resdec")


def speaks_for_engine() -> bool:
    """In a worker that samples. vLLM's `info_once` would pick a first pipeline stage."""
    from vllm.distributed import get_tensor_model_parallel_rank

    return bool(get_tensor_model_parallel_rank() == 0)
