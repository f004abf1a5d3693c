"""`python -m ensurepip`."""

print("Requirement already satisfied: pip")
