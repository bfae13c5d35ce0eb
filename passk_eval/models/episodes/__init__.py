"""Episodes that others play against a served model: a user's runner, or an Inspect task."""
