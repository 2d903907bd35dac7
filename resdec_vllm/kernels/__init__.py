"""Faster ways to run the step's stages. Each is built at start-up and checked against the stage."""
