"""Our logger. It is under "vllm", so that it follows vLLM's logging settings."""

from vllm.logger import init_logger

logger = init_logger("vllm.resdec")
