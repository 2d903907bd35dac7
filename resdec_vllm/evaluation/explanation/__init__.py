"""`resdec explain`: both answers, and the inside of each step that a method changed."""
