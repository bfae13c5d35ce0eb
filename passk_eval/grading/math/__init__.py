"""The graders `math` and `math-verify`. Start at verdict.py."""
