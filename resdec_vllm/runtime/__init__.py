"""What all methods share, in torch alone: slots, the pool, and batching into passes."""
