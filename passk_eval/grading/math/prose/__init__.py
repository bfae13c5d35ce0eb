"""The answer that English prose commits to. Start at conclusion.py."""
