import pytest

from passk_eval.errors import PasskError
from passk_eval.runs.disk import replacing
from passk_eval.runs.run import folder_name
from passk_eval.runs.samples import StoredSample, is_intact, new_part, part_path, read_part


def test_a_write_that_finds_the_disk_full_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(PasskError, match="the disk is full"), replacing(path) as file:
        file.write(b"new")
        with open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
            full.write(b"new")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


def test_any_text_can_be_stored(tmp_path):
    texts = ["", "\0\x1b[31m", "π🙂", "half \ud83d a pair"]
    samples = [StoredSample(0, i, "p", text, "stop", 1, i) for i, text in enumerate(texts)]
    part, content = new_part(samples, 0, [])
    with replacing(part_path(tmp_path, part.name)) as file:
        file.write(content)
    assert is_intact(tmp_path, part.name)
    assert [s.response for s in read_part(tmp_path, part.name)] == [*texts[:3], "half ? a pair"]


def test_benchmark_names_get_distinct_folders_inside_the_run():
    names = ["aime24", "AIME24", "../up", "a/b", "a-b", "manifest.json", "数学", "物理", "x" * 300]
    folders = [folder_name(name) for name in names]
    assert len({folder.lower() for folder in folders}) == len(names)
    assert all("/" not in f and not f.startswith(".") and len(f) < 100 for f in folders)
    assert "manifest.json" not in folders
