"""What makes CPython in the sandbox behave as it does outside."""
