"""Find the things that a passage of English says are in a picture."""

from resdec_vllm.verification.claims.absences import is_listed_as_absent
from resdec_vllm.verification.claims.claim import Claim, question_about
from resdec_vllm.verification.claims.finder import find_claims
from resdec_vllm.verification.claims.language import is_readable

__all__ = ["Claim", "find_claims", "is_listed_as_absent", "is_readable", "question_about"]
