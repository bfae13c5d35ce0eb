"""A reader for each tool: `matches` knows its first row, and `open_file` lays its rows out."""
