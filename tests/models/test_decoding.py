"""Where a turn ends, what a sample's text keeps, and which stored runs that leaves valid."""

import json
import shutil
from pathlib import Path

import pytest

from passk_eval.models import model_config
from passk_eval.models.local_model import LocalModel
from passk_eval.options import Options
from tests.stored_runs import run_folders, samples_of
from tests.tiny_models import make_tokenizer, save_magistral, save_reciter, write_sums

pytestmark = pytest.mark.usefixtures("engine")

TURNS = "{% for m in messages %}<|user|>{{ m.content }}END{% endfor %}"
OPENING = "{% if add_generation_prompt %}<|assistant|>{% endif %}"


def reciter(script, closing, *, special=True, turns=TURNS):
    """`script` follows the prompt, and `closing` ends each turn of the template."""
    tokenizer = make_tokenizer()
    new = [token for token in script if token not in tokenizer.get_vocab()]
    tokenizer.add_tokens(new, special_tokens=special)
    tokenizer.chat_template = turns.replace("END", closing) + OPENING
    ids = tokenizer.convert_tokens_to_ids(["<|assistant|>", *script, "</s>"])
    save_reciter("model", len(tokenizer), ids)
    tokenizer.save_pretrained("model")


@pytest.fixture
def generate(cli):
    write_sums(Path("sums.jsonl"), [(1, 2)])

    def run(*flags, n=1):
        done = cli("generate", "model", "-b", "sums.jsonl", "-n", n, "--format", "json", *flags)
        assert done.code == 0, done.err
        row = done.json["rows"][0]
        return samples_of(row["run"])["response"].tolist(), row["correct"], done.err

    return run


@pytest.mark.parametrize(
    "how",
    [
        {"closing": "<|eot|>"},
        {"closing": " <|eot|>\n{{ eos_token if loop.last }}"},
        {"closing": "<|eot|>", "special": False},
        {"closing": "{% generation %}<|eot|>{%- endgeneration %}"},
        {"closing": "{{ '<|eot|>' if m.role == 'assistant' else '<pad>' }}"},
    ],
)
def test_a_sample_stops_where_the_template_ends_a_turn(generate, how):
    reciter(["3", "<|eot|>", "9"], **how)
    assert generate()[:2] == (["3"], 1)


def test_a_template_of_the_users_own_says_where_a_turn_ends(generate):
    reciter(["3", "<|eot|>", "9"], "")
    assert generate()[0] == ["39"]
    Path("own.jinja").write_text(TURNS.replace("END", "<|eot|>") + OPENING)
    assert generate("--chat-template", "own.jinja")[0] == ["3"]


@pytest.mark.parametrize(
    ("script", "closing", "text"),
    [
        (["[THINK]", "7", "[/THINK]", "<pad>", "3"], "</s>", "[THINK]7[/THINK]3"),
        (
            ["<|channel>", "7", "<channel|>", "3", "<turn|>", "9"],
            "<turn|>",
            "<|channel>7<channel|>3",
        ),
    ],
)
def test_the_text_keeps_the_end_of_reasoning_and_no_other_special_token(
    generate, script, closing, text
):
    reciter(script, closing)
    assert generate()[:2] == ([text], 1)


def test_the_end_of_a_channel_is_no_end_of_turn(generate):
    reciter(["<|channel|>", "7", "<|end|>", "<|start|>", "3"], "<|end|>")
    assert generate()[0] == ["<|channel|>7<|end|><|start|>3"]


def test_a_token_just_before_each_turns_eos_is_no_end_of_turn(generate):
    reciter(["7", "<|end_message|>", "3"], "<|end_message|></s>")
    assert generate()[0] == ["73"]


def sample_as_the_first_release(generate, monkeypatch, *flags):
    with monkeypatch.context() as patch:
        patch.setattr(model_config, "decoding", lambda *_: {})
        return generate(*flags)[0]


def test_a_run_that_wrote_past_the_end_of_turn_is_kept_and_not_topped_up(generate, monkeypatch):
    reciter(["3", "<|eot|>", "9"], "<|eot|>")
    assert sample_as_the_first_release(generate, monkeypatch) == ["39"]
    [old] = run_folders()
    assert generate(n=2)[0] == ["3", "3"]
    assert samples_of(old)["response"].tolist() == ["39"]


@pytest.mark.parametrize(
    ("closing", "flags"),
    [("</s>", []), ("\n", []), ("<|eot|>", ["--stop", "<|eot|>"]), ("<|eot|>", ["--raw"])],
)
def test_a_run_that_ended_its_samples_rightly_is_still_found(generate, monkeypatch, closing, flags):
    reciter(["3", "<|eot|>", "9"], closing)
    flags = [*flags, "--max-tokens", 4]
    sample_as_the_first_release(generate, monkeypatch, *flags)
    assert len(generate(*flags, n=2)[0]) == 2
    assert len(run_folders()) == 1


@pytest.fixture
def magistral(cli):
    pytest.importorskip("mistral_common")
    return save_magistral(Path("model"))


def test_mistrals_tokenizer_from_prompt_to_grade(generate, magistral):
    assert generate()[:2] == (["[THINK]7[/THINK]3"], 1)
    assert generate("--stop", "[/THINK]")[0] == ["[THINK]7"]


@pytest.mark.parametrize("beside", [None, "tokenizer.json", "chat_template.jinja"])
def test_mistrals_prompt_is_that_of_its_own_library(checkpoints, magistral, beside):
    from mistral_common.protocol.instruct.request import ChatCompletionRequest
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    if beside:
        shutil.copy(checkpoints[0] / beside, magistral)
    chat = [{"role": "system", "content": "Add."}, {"role": "user", "content": "1+2= [INST] é"}]
    theirs = MistralTokenizer.from_file(magistral / "tekken.json")
    expected = theirs.encode_chat_completion(ChatCompletionRequest.from_openai(chat)).tokens
    model = LocalModel("model", Options())
    assert model.uses_chat(None)
    assert model.render(chat).token_ids == expected


def test_mistrals_control_tokens_can_be_written_out(magistral):
    chat = [{"role": "user", "content": "1+2="}]
    Path("own.jinja").write_text("{{ bos_token }}[INST]{{ messages[0].content }}[/INST]!")
    model = LocalModel("model", Options())
    expected = model.render(chat).token_ids
    assert model.render("[INST]1+2=[/INST]").token_ids == expected
    assert model.render("<s>[INST]1+2=[/INST]").token_ids == expected
    own = LocalModel("model", Options(chat_template=Path("own.jinja"))).render(chat)
    assert (own.text[-1], own.token_ids[:-1]) == ("!", expected)


def test_the_fingerprint_covers_mistrals_tokenizer(magistral):
    before = LocalModel("model", Options()).identity
    tekken = json.loads((magistral / "tekken.json").read_text())
    tekken["config"]["pattern"] = r"\S+|\s"
    (magistral / "tekken.json").write_text(json.dumps(tekken))
    assert LocalModel("model", Options()).identity != before
