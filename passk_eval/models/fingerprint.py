"""What a checkpoint is, by content: the same files anywhere give the same answer."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from passk_eval.digest import digest, file_digest
from passk_eval.errors import PasskError
from passk_eval.models.checkpoint import Checkpoint, mistral_tokenizer, read_json
from passk_eval.models.model_config import end_tokens

_TOKENIZER_FILES = (
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    "*.model",
    "*.tiktoken",
)
# Keys that record where or with what a file was saved.
_INCIDENTAL = frozenset(
    {
        "_name_or_path",
        "name_or_path",
        "base_model_name_or_path",
        "transformers_version",
        "peft_version",
        "inference_mode",
        "use_cache",
        "is_local",
        "local_files_only",
    }
)


def identify(checkpoint: Checkpoint) -> dict[str, Any]:
    """Reads every byte: sizes and times can stay the same when weights are overwritten."""
    with ThreadPoolExecutor(8) as threads:
        weights = list(threads.map(file_digest, checkpoint.weights))
    return {
        "weights": digest(weights),
        "config": _digest_files(_config_files(checkpoint)),
        "tokenizer": _digest_files(_tokenizer_files(checkpoint)),
        "end_tokens": list(end_tokens(checkpoint)),
    }


def file_stamps(checkpoint: Checkpoint) -> list[tuple[int, ...]] | None:
    """Cheap to take, and different after any write to the checkpoint. `None` if a file is gone."""
    try:
        files = [*checkpoint.weights, *_config_files(checkpoint), *_tokenizer_files(checkpoint)]
        return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]
    except (OSError, PasskError):
        return None


def _config_files(checkpoint: Checkpoint) -> list[Path]:
    files = [checkpoint.model / "config.json"]
    if "auto_map" in read_json(files[0]):
        files += sorted(checkpoint.model.glob("*.py"))
    return files + ([checkpoint.adapter / "adapter_config.json"] if checkpoint.adapter else [])


def _tokenizer_files(checkpoint: Checkpoint) -> list[Path]:
    found = {path for pattern in _TOKENIZER_FILES for path in checkpoint.tokenizer.glob(pattern)}
    found.update(filter(None, [mistral_tokenizer(checkpoint.tokenizer)]))
    return sorted(filter(Path.is_file, found))


def _digest_files(paths: list[Path]) -> str:
    return digest({path.name: _content(path) for path in paths})


def _content(path: Path) -> Any:
    if not path.name.endswith("config.json"):
        return file_digest(path)
    config = {key: value for key, value in read_json(path).items() if key not in _INCIDENTAL}
    if isinstance(config.get("target_modules"), list):
        # PEFT saves a set, in an order that changes from process to process.
        config["target_modules"] = sorted(config["target_modules"])
    return config
