"""What a step and an evaluation mean. The training loop knows nothing else about a method."""
