"""What methods need to state their parameters. It imports no torch."""

import math

# The largest pool that a server reserves memory for.
MAX_POOL = 512
# Trading compares every pair of tokens.
MAX_TRADED = 32


def log_of(share: float) -> float:
    """Taken on the host, where 1e-60 is not yet zero."""
    return math.log(share) if share else -math.inf
