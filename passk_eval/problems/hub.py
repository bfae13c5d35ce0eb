"""Rows from the hub or a local folder: as `datasets` loads them, or LiveCodeBench's releases."""

import logging
import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from passk_eval.errors import PasskError, name_some
from passk_eval.problems.record import Record
from passk_eval.tables.cells import as_text
from passk_eval.tables.record import Row
from passk_eval.tables.rows import read_rows

_LOG = logging.getLogger(__name__)
_HELD_OUT_SPLITS = ("test", "validation", "val", "dev")
_ADDED = (400, 111, 101, 101, 167, 175)
"""The problems that each release of LiveCodeBench has added."""
_RELEASES = re.compile(r"release_v(?P<upto>\d)|v(?P<first>\d)(?:_v(?P<last>\d))?")


class Dataset(NamedTuple):
    rows: Iterator[Row]
    source: str | None
    """OWNER/NAME@COMMIT, if it came from the hub."""
    size: int


def open_dataset(
    source: str,
    subset: str | None,
    split: str | None,
    *,
    remedy: str,
    usual: tuple[str | None, str | None] = (None, None),
) -> Dataset:
    """`remedy` says how to do without the hub; `usual` is a built-in's subset and split."""
    splits = _load(source, subset, usual[0], remedy)
    if split is None and usual[1] in splits:
        split = usual[1]
    split = _choose_split(source, list(splits), split)
    dataset = splits[split]
    rows = _rows(dataset, f"{source} ({split})")
    if not Path(source).is_dir():
        return Dataset(rows, _pinned(source, dataset, remedy), len(dataset))
    if dataset.builder_name == "csv" and not (_is_saved(source) or _labels(dataset)):
        rows = _rows_as_written(source, dataset.config_name, split)
    return Dataset(rows, None, len(dataset))


def _pinned(source: str, dataset: Any, remedy: str) -> str:
    """Where the hub fails it, `datasets` gives its latest copy, of any revision."""
    from huggingface_hub.constants import HF_HUB_CACHE

    name, _, revision = source.partition("@")
    commit = Path(dataset.cache_files[0]["filename"]).parent.name
    tag = Path(HF_HUB_CACHE, f"datasets--{name.replace('/', '--')}", "refs", revision)
    wanted = tag.read_text().strip() if tag.is_file() else revision
    if not commit.startswith(wanted):
        raise PasskError(
            f"cannot get the revision {revision} of {name} from the hub, and the cache has "
            f"{commit[:12]}. Check the revision, the network and HF_HUB_OFFLINE. {remedy}"
        )
    return f"{name}@{commit}"


def _is_saved(source: str) -> bool:
    return any((Path(source) / name).is_file() for name in ("state.json", "dataset_dict.json"))


def _labels(dataset: Any) -> dict[str, list[str]]:
    return {name: f.names for name, f in dataset.features.items() if hasattr(f, "int2str")}


def _rows_as_written(folder: str, subset: str, split: str) -> Iterator[Row]:
    """`datasets` guesses the types in a CSV, which turns the gold 025 into 25."""
    from datasets import load_dataset_builder

    for file in load_dataset_builder(str(Path(folder).absolute()), subset).config.data_files[split]:
        yield from read_rows(Path(file))


def _rows(dataset: Any, place: str) -> Iterator[Row]:
    labels = _labels(dataset)
    # As Arrow, so that no image or audio column is decoded.
    batches = dataset.with_format("arrow").iter(batch_size=1000)
    for number, values in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        for column, names in labels.items():
            index = values[column]
            values[column] = names[index] if index is not None and index >= 0 else None
        yield Row(f"{place}, row {number}", values)


def _load(source: str, subset: str | None, usual_subset: str | None, remedy: str) -> Any:
    import datasets

    quiet = datasets.are_progress_bars_disabled()
    datasets.disable_progress_bars()
    try:
        if _is_saved(source):
            loaded = datasets.load_from_disk(str(Path(source).absolute()))
        else:
            loaded = _load_subset(source, subset, usual_subset)
    except Exception as error:  # `datasets` passes on what HTTP, Arrow and YAML libraries raise.
        raise PasskError(_explain(source, error, remedy)) from error
    finally:
        if not quiet:
            datasets.enable_progress_bars()
    return {str(loaded.split or "train"): loaded} if hasattr(loaded, "features") else loaded


def _load_subset(source: str, subset: str | None, usual_subset: str | None) -> Any:
    from datasets import load_dataset

    name, _, revision = source.partition("@")
    if Path(source).is_dir():
        # A relative path with a colon would be taken for an address.
        name, revision = str(Path(source).absolute()), ""
    try:
        return load_dataset(name, subset or usual_subset, revision=revision or None)
    except ValueError as error:
        if subset or not usual_subset or "BuilderConfig" not in str(error):
            raise
    # A copy that holds the usual subset alone, under no name.
    return load_dataset(name, revision=revision or None)


def _explain(source: str, error: Exception, remedy: str) -> str:
    cause = " ".join(str(error.__cause__ or error).split())[:300]
    said = f"{error} {cause}".casefold()
    if "config name is missing" in said or "builderconfig" in said:
        listed = str(error).partition("[")[2].partition("]")[0]
        return f"{source} needs one of its own subsets. Choose with --subset: {listed[:400]}."
    if Path(source).is_dir():
        return f"{source} is a folder, but no data set that `datasets` can load ({cause})."
    if "scripts are no longer supported" in said:
        hint = "Use -b livecodebench. " if source.startswith("livecodebench/") else ""
        return f"{source} needs a loading script, which `datasets` no longer runs. {hint}{remedy}"
    if "revision" in said and ("doesn't exist" in said or "not found" in said) and "@" in source:
        return f"the hub has no {source}. Check the revision after the @. {remedy}"
    if "gated" in said:
        return (
            f"the data set {source} is gated. Accept its terms on its Hugging Face page, then run "
            f"`hf auth login` or set HF_TOKEN. {remedy}"
        )
    if "doesn't exist" in said:
        return (
            f"{source} is neither a file here nor a data set that you can see on the hub. Check "
            f"the spelling; for a private one, run `hf auth login`. {remedy}"
        )
    return (
        f"cannot get the data set {source} from the hub, and it is not in the cache ({cause}). "
        f"Check the network and HF_HUB_OFFLINE. {remedy}"
    )


def _choose_split(source: str, splits: list[str], wanted: str | None) -> str:
    if wanted in splits:
        return wanted
    if wanted is None and len(splits) == 1:
        return splits[0]
    held_out = [name for name in _HELD_OUT_SPLITS if name in splits]
    if wanted is None and held_out:
        _LOG.info("%s: using the split %s; --split chooses another.", source, held_out[0])
        return held_out[0]
    fault = "has several splits" if wanted is None else f"has no split {wanted!r}"
    raise PasskError(f"{source} {fault}. Choose with --split: {name_some(splits, 20)}.")


class Subset(NamedTuple):
    """What `--subset` chooses of LiveCodeBench."""

    releases: range | None = None
    """`None` if none was named, which means all."""
    first_day: date = date.min
    last_day: date = date.max

    def holds(self, record: Record) -> bool:
        if (self.first_day, self.last_day) == (date.min, date.max):
            return True
        cell = as_text(record.need("contest_date"))
        try:
            return self.first_day <= date.fromisoformat(cell[:10]) <= self.last_day
        except ValueError:
            raise record.error(f"contest_date is {cell!r}. Write it as 2024-08-01.") from None


def parse_subset(text: str | None) -> Subset:
    subset = Subset()
    for part in text.replace(" ", "").split(",") if text else ():
        try:
            if ".." in part:
                first, last = part.split("..")
                subset = subset._replace(
                    first_day=date.fromisoformat(first or str(date.min)),
                    last_day=date.fromisoformat(last or str(date.max)),
                )
            else:
                subset = subset._replace(releases=_releases(part))
        except ValueError:
            raise PasskError(
                f"livecodebench has no subset {part!r}. --subset takes a release with all before "
                "it (release_v1 to release_v6), what releases have added (v6, v4_v5), days "
                "(2024-08-01..2025-01-31), or both (release_v5,2024-08-01..)."
            ) from None
    return subset


def _releases(text: str) -> range:
    found = _RELEASES.fullmatch(text.replace("latest", f"v{len(_ADDED)}"))
    if not found:
        raise ValueError(text)
    first = int(found["first"] or 1)
    last = int(found["upto"] or found["last"] or first)
    if not 1 <= first <= last <= len(_ADDED):
        raise ValueError(text)
    return range(first, last + 1)


def release_rows(source: str, subset: Subset, remedy: str) -> Iterator[Row]:
    """`datasets` refuses its loading script, so the files are fetched, each when it is needed."""
    from huggingface_hub import hf_hub_download

    repo, _, revision = source.partition("@")
    for release in subset.releases or range(1, len(_ADDED) + 1):
        name = "test.jsonl" if release == 1 else f"test{release}.jsonl"
        try:
            path = hf_hub_download(repo, name, repo_type="dataset", revision=revision or None)
        except Exception as error:
            raise PasskError(_explain(source, error, remedy)) from error
        count = 0
        for row in read_rows(Path(path)):
            count += 1
            yield row
        if count != _ADDED[release - 1]:
            raise PasskError(
                f"{name} of {source} has {count} problems, but {_ADDED[release - 1]} as published, "
                f"so scores would not match others'. Name another revision after the @. {remedy}"
            )
