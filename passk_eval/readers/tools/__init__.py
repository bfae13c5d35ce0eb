"""A reader for each tool: `is_TOOL` knows its first row, and `open_TOOL` lays its rows out."""
