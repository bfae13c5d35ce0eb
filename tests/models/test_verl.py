"""verl's folders as they are, with shards that torch's FSDP wrote in four processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from passk_eval.errors import PasskError
from passk_eval.models import fsdp
from passk_eval.models.checkpoint import find_checkpoint, is_checkpoint
from passk_eval.models.fingerprint import identify
from passk_eval.models.local_model import LocalModel
from passk_eval.options import Options
from passk_eval.sources.training import copy_step
from tests.stored_runs import samples_of
from tests.tiny_models import DEMO, copy_demo, save_adapter

torch = pytest.importorskip("torch")

from safetensors.torch import load_file, save_file  # noqa: E402

MODEL = DEMO / "fgrpo.ckpt"
PLAIN = ["fsdp1", "fsdp1-hybrid", "fsdp2", "fsdp2-hybrid", "fsdp2-columns"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verl")
    command = [sys.executable, "-m", "tests.models.fsdp_writer", MODEL, folder]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(command, cwd=DEMO.parents[2], env=environment, check=True, timeout=600)
    return lambda layout: folder / layout / "global_step_10"


@pytest.fixture
def step(written, tmp_path):
    return shutil.copytree(written("fsdp2"), tmp_path / "global_step_10")


def rounded():
    return {name: x.bfloat16() for name, x in load_file(MODEL / "model.safetensors").items()}


def test_a_copy_for_watch_is_the_same_model(step, tmp_path):
    copy_step(step, tmp_path / "copy", None)
    original, copy = (find_checkpoint(str(each)) for each in (step, tmp_path / "copy"))
    assert identify(copy) == identify(original)


@pytest.mark.parametrize("layout", PLAIN)
def test_joined_shards_are_the_weights_that_were_sharded(written, layout):
    torch.testing.assert_close(fsdp.join(written(layout) / "actor"), rounded(), rtol=0, atol=0)


@pytest.mark.parametrize("layout", PLAIN)
def test_joined_shards_are_what_verls_merger_writes(written, layout, tmp_path):
    merger = pytest.importorskip("verl.model_merger.fsdp_model_merger")
    from verl.model_merger.base_model_merger import ModelMergerConfig

    actor = written(layout) / "actor"
    paths = {"local_dir": str(actor), "hf_model_config_path": str(actor / "huggingface")}
    config = ModelMergerConfig("merge", "fsdp", target_dir=str(tmp_path), **paths)
    merger.FSDPModelMerger(config).merge_and_save()
    merged = load_file(tmp_path / "model.safetensors")
    torch.testing.assert_close(fsdp.join(actor), merged, rtol=0, atol=0)


def test_a_step_samples_as_its_merged_weights_do(cli, engine, step):
    def answers(source):
        done = cli("generate", source, "-n", 1, "--temperature", 0, "--format", "json")
        assert done.code == 0, done.err
        return list(samples_of(done.json["rows"][0]["run"], "products").response)

    copy_demo()
    save_file(rounded(), "fgrpo.ckpt/model.safetensors", {"format": "pt"})
    assert answers(step) == answers("fgrpo.ckpt") != answers("base.ckpt")
    assert answers(step / "actor") == answers(step / "actor/huggingface")
    assert engine.loads == 3


def test_vllm_gets_the_joined_weights(step, tmp_path):
    from passk_eval.models import vllm_files

    folder, _ = vllm_files.prepare(LocalModel(str(step), Options()).engine_spec(8, tmp_path))
    saved = load_file(folder / "model.safetensors")
    torch.testing.assert_close(saved, rounded(), rtol=0, atol=0, check_dtype=False)


def test_every_rank_is_in_the_fingerprint_and_the_optimizer_is_not(step):
    def identity():
        return LocalModel(str(step), Options()).identity

    before = identity()
    (step / "actor/optim_world_size_4_rank_0.pt").unlink()
    assert identity() == before
    shutil.copy(*(step / f"actor/model_world_size_4_rank_{rank}.pt" for rank in (2, 3)))
    assert identity() != before


def test_one_rank_saves_plain_tensors(step):
    for file in step.glob("actor/model_*.pt"):
        file.unlink()
    torch.save(load_file(MODEL / "model.safetensors"), step / "actor/model_world_size_1_rank_0.pt")
    assert find_checkpoint(str(step)).weights_file.name == "model_world_size_1_rank_0.pt"
    torch.testing.assert_close(fsdp.join(step / "actor"), rounded(), rtol=0, atol=0)


@pytest.mark.parametrize("layout", ["fsdp1-no-mesh", "fsdp2-tensor-parallel"])
def test_another_sharding_gets_the_mergers_command(written, layout):
    with pytest.raises(PasskError, match=r"--backend fsdp --local_dir \S+/actor --target_dir"):
        find_checkpoint(str(written(layout)))


def test_a_pickle_runs_no_code(step, tmp_path):
    class Writes:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"lm_head.weight": Writes()}, step / "actor/model_world_size_4_rank_2.pt")
    with pytest.raises(PasskError, match=r"rank_2\.pt is not a plain FSDP shard"):
        fsdp.join(step / "actor")
    assert not (tmp_path / "ran").exists()


def cut(file):
    file.write_bytes(file.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("name", "harm", "words"),
    [
        ("actor/model_world_size_4_rank_0.pt", Path.unlink, "part of model_world_size_4_rank_0"),
        ("actor/model_world_size_4_rank_3.pt", cut, "part of model_world_size_4_rank_3"),
        ("actor/model_world_size_8_rank_0.pt", Path.touch, "several trainings"),
        ("actor/huggingface", shutil.rmtree, "lacks its huggingface/config.json"),
        ("actor", shutil.rmtree, "without its actor/"),
    ],
)
def test_a_step_that_is_not_whole_says_what_it_lacks(cli, step, name, harm, words):
    harm(step / name)
    done = cli("score", step, "-b", "arithmetic")
    assert done.code == 2 and words in done.err


def test_a_changed_byte_is_noticed(step):
    file = step / "actor/model_world_size_4_rank_1.pt"
    content = bytearray(file.read_bytes())
    row = load_file(MODEL / "model.safetensors")["lm_head.weight"][4].numpy().tobytes()
    content[content.index(row)] ^= 1
    file.write_bytes(content)
    with pytest.raises(PasskError, match="damaged"):
        fsdp.join(step / "actor")


def test_a_whole_huggingface_folder_is_used_and_a_half_written_one_is_not(step):
    folder = step / "actor/huggingface"
    part = shutil.copy(MODEL / "model.safetensors", folder / "model-00001-of-00002.safetensors")
    assert find_checkpoint(str(step)).weights_file
    part.rename(folder / "model.safetensors")
    assert find_checkpoint(str(step)).weights == [folder / "model.safetensors"]


def test_a_megatron_step_with_whole_weights_or_with_an_adapter(tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "actor/model/huggingface")
    for part in ("extra", "optimizer"):
        (tmp_path / "actor" / part / "dist_ckpt").mkdir(parents=True)
    sources = [str(tmp_path), str(tmp_path / "actor"), str(folder)]
    assert all(map(is_checkpoint, sources))
    assert {find_checkpoint(source).model for source in sources} == {folder}
    save_adapter(MODEL, folder / "adapter")
    (tmp_path / "actor/model/dist_ckpt").mkdir()
    assert {find_checkpoint(source).adapter for source in sources} == {folder / "adapter"}


def test_lora_shards_are_not_taken_for_their_base(step, tmp_path):
    for file in step.glob("actor/model_*.pt"):
        file.unlink()
    state = save_adapter(MODEL, tmp_path / "adapter").state_dict()
    torch.save(state, step / "actor/model_world_size_1_rank_0.pt")
    with pytest.raises(PasskError, match=r"verl LoRA.*--backend fsdp"):
        find_checkpoint(str(step))
    adapter = (tmp_path / "adapter").rename(step / "actor/lora_adapter")
    assert find_checkpoint(str(step)).adapter == adapter


def test_a_trainers_own_files_are_not_offered_as_weights(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama"}))
    for name in ("optimizer.pt", "training_args.bin", "data.pt", "policy.pt"):
        (tmp_path / name).touch()
    with pytest.raises(PasskError, match=r"one file \(policy\.pt\)"):
        find_checkpoint(str(tmp_path))
