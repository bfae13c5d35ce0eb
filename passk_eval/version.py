"""The release, for the package, its runs and its reports."""

VERSION = "0.3.0"
