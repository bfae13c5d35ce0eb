"""The `python` grader: runs the program of a response against its problem's tests.

This file stays empty, since the sandbox imports `inside` through it. Start at judging.py.
"""
