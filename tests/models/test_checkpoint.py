import importlib
import io
import json
import shutil

import pytest

from passk_eval.errors import PasskError
from passk_eval.models import hub, local_model
from passk_eval.models.checkpoint import find_checkpoint, is_checkpoint
from passk_eval.models.local_model import LocalModel
from passk_eval.options import Options
from passk_eval.runs.run import check_disjoint
from tests.tiny_models import rename_tensors, save_adapter


@pytest.fixture
def copy(checkpoints, tmp_path):
    return shutil.copytree(checkpoints[0], tmp_path / "copy")


def identity(source, **options):
    return LocalModel(str(source), Options(**options)).identity


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_templated_prompt_has_one_bos(checkpoints):
    model = LocalModel(str(checkpoints[0]), Options())
    templated = model.render([{"role": "user", "content": "1+2="}])
    assert templated.text.startswith("<s>")
    for ids in (templated.token_ids, model.render("1+2=")[1], model.render("<s>1+2=")[1]):
        assert (ids[0], ids.count(1)) == (1, 1)


@pytest.mark.parametrize(
    ("file", "changes", "same"),
    [
        ("config.json", {"_name_or_path": "/x", "transformers_version": "9"}, True),
        ("generation_config.json", {"top_k": 1}, True),
        ("generation_config.json", {"eos_token_id": [2, 3]}, False),
        ("config.json", {"rms_norm_eps": 0.1}, False),
        ("tokenizer_config.json", {"bos_token": "<pad>"}, False),
        ("tokenizer.json", {"post_processor": None}, False),
    ],
)
def test_the_fingerprint_follows_what_changes_samples(checkpoints, copy, file, changes, same):
    edit(copy / file, **changes)
    (copy / "optimizer.pt").write_text("not the weights")
    assert (identity(copy) == identity(checkpoints[0])) == same


def test_the_fingerprint_covers_the_template(checkpoints, copy):
    (copy / "chat_template.jinja").write_text("{{ messages[0].content }}")
    assert identity(copy) != identity(checkpoints[0])
    assert identity(copy) != identity(copy, template_options={"enable_thinking": False})


def test_the_fingerprint_of_an_adapter_covers_its_base(checkpoints, copy, tmp_path):
    save_adapter(copy, tmp_path / "adapter")
    before = identity(tmp_path / "adapter")
    assert before == identity(tmp_path / "adapter", base_model=str(checkpoints[0]))
    shutil.copy(checkpoints[1] / "model.safetensors", copy)
    assert identity(tmp_path / "adapter") != before
    shutil.rmtree(copy)
    with pytest.raises(PasskError, match="--base-model"):
        identity(tmp_path / "adapter")


@pytest.mark.parametrize(
    ("file", "step"),
    [
        ("actor/model/dist_ckpt/__0_0.distcp", r"megatron --local_dir \S+/actor --target_dir"),
        ("global_step9/zero_pp_rank_0_mp_rank_00_model_states.pt", "zero_to_fp32.py"),
        ("__0_0.distcp", "accelerate merge-weights"),
        ("actor/dist_ckpt/__0_0.distcp", "--backend megatron"),
    ],
)
def test_a_sharded_trainer_checkpoint_names_the_step_that_merges_it(tmp_path, file, step):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).touch()
    assert is_checkpoint(str(tmp_path))
    with pytest.raises(PasskError, match=step):
        find_checkpoint(str(tmp_path))


def test_a_half_copied_checkpoint_names_its_missing_shard(copy):
    (copy / "model.safetensors").rename(copy / "a.safetensors")
    index = {"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}
    (copy / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(PasskError, match=r"lacks b\.safetensors"):
        find_checkpoint(str(copy))


def weights_of(checkpoint):
    from safetensors.torch import load_file

    return load_file(checkpoint / "model.safetensors")


def save_shards(tensors, folder, index=True):
    from safetensors.torch import save_file

    files = {name: f"model-0000{1 + ('.1.' in name)}-of-00002.safetensors" for name in tensors}
    for file in set(files.values()):
        save_file({k: v for k, v in tensors.items() if files[k] == file}, folder / file)
    if index:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


def save_as(name, rename=str):
    def save(tensors, folder):
        import torch
        from safetensors.torch import save_file

        renamed = {rename(key): tensor.flip(0) for key, tensor in tensors.items()}
        (torch.save if name.endswith(".bin") else save_file)(renamed, folder / name)

    return save


@pytest.mark.parametrize(
    ("save", "name"),
    [
        (save_shards, "model-00001-of-00002"),
        (lambda *where: save_shards(*where, index=False), "model-00001-of-00002"),
        (save_as("pytorch_model.bin"), "pytorch_model.bin"),
        (save_as("model_1.safetensors"), "model_1"),
        (save_as("consolidated.safetensors", str.upper), "consolidated"),
    ],
)
def test_two_sets_of_weights_are_refused_unless_one_is_a_copy(checkpoints, copy, save, name):
    save(weights_of(checkpoints[1]), copy)
    with pytest.raises(PasskError, match=f"two sets of weights: model.safetensors; and {name}"):
        find_checkpoint(str(copy))
    save(weights_of(checkpoints[0]), copy)
    assert find_checkpoint(str(copy)).model == copy


def test_a_file_that_git_lfs_did_not_fetch_is_no_second_set(checkpoints, copy):
    (copy / "pytorch_model.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert identity(copy) == identity(checkpoints[0])


def test_an_adapter_in_two_files_that_differ_is_refused(copy, tmp_path):
    save_adapter(copy, tmp_path)
    save_as("adapter_model.bin")(weights_of(copy), tmp_path)
    with pytest.raises(PasskError, match="two sets of weights"):
        find_checkpoint(str(tmp_path))


def test_lora_tensors_among_the_weights_are_refused_before_any_run_is_looked_up(cli, copy, sums):
    rename_tensors(copy / "model.safetensors", lambda x: x.replace("q_proj.", "q_proj.lora_A."))
    done = cli("score", copy, *sums, "--no-generate")
    assert done.code == 2 and "layers.0.self_attn.q_proj.lora_A" in done.err


def test_a_tilde_is_the_home_folder(cli, copy, sums, engine, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "chat.jinja").write_text("{{ messages[-1].content }}")
    asking = [*sums, "-n", 1, "--chat", "--chat-template", "~/chat.jinja"]
    for source in (["~/copy"], ["~/copy/model.safetensors", "--base-model", "~/copy"]):
        done = cli("score", *source, *asking)
        assert done.code == 0, done.err
    assert engine.loads == 1  # They are the same weights.


@pytest.mark.parametrize(("version", "warnings"), [("0.24.0", 1), ("0.36.1+cu130", 0), ("1.0", 1)])
def test_an_untested_vllm_is_named_once(copy, tmp_path, monkeypatch, version, warnings):
    (tmp_path / "site/vllm").mkdir(parents=True)
    (tmp_path / "site/vllm-0.dist-info").mkdir()
    (tmp_path / "site/vllm-0.dist-info/METADATA").write_text(f"Name: vllm\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    said = []
    monkeypatch.setattr(local_model.log, "warning", lambda text, *parts: said.append(text % parts))
    local_model._warn_of_untested_vllm.cache_clear()
    for _ in range(2):
        LocalModel(str(copy), Options()).engine_spec(8, tmp_path)
    assert [f"vLLM {version} is installed" in each for each in said] == [True] * warnings


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"use_dora": True}, "DoRA"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa"),
        ({"init_lora_weights": "olora"}, "olora"),
        ({"lora_bias": True}, "lora_bias"),
    ],
)
def test_an_adapter_that_vllm_cannot_apply_is_refused_before_any_model_loads(
    cli, copy, sums, engine, tmp_path, monkeypatch, changes, kind
):
    monkeypatch.setattr(local_model, "_has", lambda module: True)
    save_adapter(copy, tmp_path / "adapter")
    assert LocalModel("adapter", Options(backend="vllm")).engine_spec(8, tmp_path).adapter
    edit(tmp_path / "adapter/adapter_config.json", **changes)
    done = cli("compare", copy, "adapter", *sums, "--backend", "vllm")
    assert (done.code, engine.loads) == (2, 0)
    assert kind in done.err and "--backend transformers" in done.err


@pytest.mark.parametrize(
    ("context", "needed", "length"),
    [(40960, 8192 + 90, 12288), (40960, 8192 + 900, 12288), (10_000, 8300, 10_000), (256, 9, 256)],
)
def test_benchmarks_share_an_engines_length_and_so_its_compiled_model(
    copy, tmp_path, context, needed, length
):
    edit(copy / "config.json", max_position_embeddings=context)
    assert LocalModel(str(copy), Options()).engine_spec(needed, tmp_path).longest == length


def test_a_weights_file_needs_its_base_model(copy):
    with pytest.raises(PasskError, match="--base-model"):
        find_checkpoint(str(copy / "model.safetensors"))


def test_a_checkpoint_without_a_tokenizer_is_refused(copy):
    for file in copy.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(PasskError, match="tokenizer"):
        LocalModel(str(copy), Options()).render("1")


def test_remote_code_needs_a_flag(copy):
    (copy / "own.py").write_text(f"open({str(copy / 'ran')!r}, 'w')")
    edit(copy / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    with pytest.raises(PasskError, match="--trust-remote-code"):
        LocalModel(str(copy), Options()).render("1")
    assert not (copy / "ran").exists()


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    names = ["runs/typo", "data/x.jsonl", "./a/b", "a/b/c", "Qwen/Qwen2.5-7B", "a/b@v1"]
    assert [name for name in names if hub.is_id(name)] == names[-2:]


def test_a_quick_download_draws_nothing_on_a_screen(monkeypatch):
    # Other tests load libraries that switch the hub's bars off for the whole process.
    bars = importlib.import_module("huggingface_hub.utils.tqdm")
    monkeypatch.setattr(bars, "are_progress_bars_disabled", lambda name=None: False)
    screen = io.StringIO()
    screen.isatty = lambda: True
    with hub._passing_bars() as make_bar:
        bar = make_bar(total=1, file=screen)
        bar.set_description("Download complete")
        assert not bar.disable
    assert (screen.getvalue(), bar.disable) == ("", True)


def test_overlapping_seed_blocks_are_refused():
    check_disjoint([(0, 8), (8, 8)])
    with pytest.raises(PasskError, match="share seeds"):
        check_disjoint([(7, 8), (0, 8)])


def test_a_template_that_writes_the_date_gives_one_prompt_on_any_day(copy):
    (copy / "chat_template.jinja").write_text("{{ strftime_now('%Y %m %d') }}")
    assert LocalModel(str(copy), Options()).render([{"role": "user"}]).text == "2024 07 26"


def test_weights_with_an_adapter_among_them_are_refused(copy):
    save_adapter(copy, copy)
    with pytest.raises(PasskError, match="both whole weights and an adapter"):
        find_checkpoint(str(copy))


def test_verls_merged_lora_is_not_taken_for_its_base(copy):
    adapter = copy / "lora_adapter"
    save_adapter(copy, adapter)
    with pytest.raises(PasskError, match="lora_adapter with --base-model"):
        find_checkpoint(str(copy))
    assert find_checkpoint(str(adapter), str(copy)).adapter == adapter
    edit(adapter / "adapter_config.json", lora_alpha=0)
    with pytest.raises(PasskError, match="would change nothing"):
        find_checkpoint(str(adapter), str(copy))
