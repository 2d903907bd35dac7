"""A platform that runs the GPU wheel's real engine on a CPU, for trying out and testing."""
