"""What is kept of each request's last positions: `hidden` is exact, `logits` is compact."""
