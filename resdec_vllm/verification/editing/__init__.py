"""Split a streamed answer into passages, and remove the doubted ones."""

from resdec_vllm.verification.editing.editor import Editor
from resdec_vllm.verification.editing.output import Removal
from resdec_vllm.verification.editing.pieces import Passage

__all__ = ["Editor", "Passage", "Removal"]
