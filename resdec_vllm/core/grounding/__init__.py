"""The grounded method: its step, the evidence from images, and what it keeps of answers."""
