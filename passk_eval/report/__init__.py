"""Each result is laid out once, as a `Document`, and each format draws any document."""
