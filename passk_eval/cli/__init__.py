"""The command line, which only reads flags and calls `api`."""
