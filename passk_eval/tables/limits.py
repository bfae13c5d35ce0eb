"""How large an input may be. Each limit is far above real use; docs/files.md lists them."""

from passk_eval.errors import PasskError

MAX_RECORD = 256_000_000
"""Characters in one JSON record. 1,024 responses of 32,768 tokens take about half of it."""
MAX_RECORD_ITEMS = 10_000_000
"""Commas and opening brackets in one JSON record: each costs far more memory than a letter."""
MAX_BLANK_LINES = 2_000_000
"""In a row. A spreadsheet may export all of its 1,048,576."""
MAX_CSV_ROW = 32_000_000
MAX_SHEET_CELLS = 10_000_000
MAX_SMALL_FILE = 16_000_000
"""Characters in a file that is read whole, such as the configuration."""
MAX_NESTING = 100
MAX_SAMPLES = 1_000_000
"""Per problem."""
MAX_PROBLEMS = 1_000_000
MAX_BENCHMARKS = 1_000
FREE_EXPANSION = 1_000_000_000
MAX_EXPANSION_RATIO = 200


def check_expansion(name: object, unpacked: int, packed: int) -> None:
    """Refuse a decompression bomb. Text shrinks 3 to 30 times, so real files of any size pass."""
    if unpacked > max(FREE_EXPANSION, MAX_EXPANSION_RATIO * packed):
        raise PasskError(
            f"{name} decompresses to over {FREE_EXPANSION / 1e9:g} GB and over "
            f"{MAX_EXPANSION_RATIO} times its own size, which is the limit. "
            "If it is a real result, decompress it yourself."
        )


def too_long(place: str, limit: int, remedy: str) -> PasskError:
    return PasskError(
        f"{place}: this record is longer than the limit of {limit:,} characters. {remedy}"
    )


def check_blank_lines(name: object, first: int, last: int) -> None:
    if last - first > MAX_BLANK_LINES:
        raise PasskError(
            f"{name}, line {first}: more empty lines follow than the limit of "
            f"{MAX_BLANK_LINES:,}. Remove them."
        )


def too_many_samples(place: str) -> PasskError:
    return PasskError(f"{place}: n is above the limit of {MAX_SAMPLES:,} samples per problem.")


def check_problems(count: int, place: str) -> None:
    if count > MAX_PROBLEMS:
        raise PasskError(
            f"{place}: there are more problems than the limit of {MAX_PROBLEMS:,}. "
            "Check that the id column names problems, not samples."
        )
