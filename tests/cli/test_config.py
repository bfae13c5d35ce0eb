from pathlib import Path

import pytest


@pytest.fixture
def ks(cli):
    Path("c.csv").write_text("id,n,c\na,8,1\nb,8,4\n")

    def scored(*flags):
        done = cli("score", "c.csv", "--format", "json", *flags)
        assert done.code == 0, done.err
        return [row["k"] for row in done.json["rows"]]

    return scored


def configure(text, encoding="utf-8"):
    Path("passk-eval.toml").write_bytes(text.encode(encoding))


def test_flags_win_over_a_commands_table_which_wins_over_the_top(ks):
    configure("k = [1, 2]\ntemperature = 0.6\n[gate]\nk = 8\n")
    assert ks() == [1, 2]
    configure("k = [1, 2]\n[score]\nk = 4\n")
    assert (ks(), ks("-k", "3")) == ([4], [3])


def test_pyproject_serves_unless_there_is_a_file_of_our_own(ks):
    Path("pyproject.toml").write_text("[tool.passk-eval]\nk = 2\n")
    assert ks() == [2]
    configure("k = 3")
    assert ks() == [3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(ks, encoding):
    configure("# café\r\nK = '1,4'\r\n", encoding)
    assert ks() == [1, 4]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("temprature = 1", "temprature is not an option. Did you mean temperature?"),
        ("[gate]\nmin_gian = 1", "[gate]: min_gian is not an option"),
        ("[score]\nmin-gain = 1", "[score]: min-gain is not an option"),
        ("pool = 'no'", "Write true or false"),
        ("k = ", "line 1"),
        ("max-tokens = 1\nmax_tokens = 2", "set twice"),
        ("limit = 'many'", "passk-eval.toml: limit"),
        ("limit = 2.5", "passk-eval.toml: limit"),
    ],
)
def test_a_bad_key_or_value_is_an_error(cli, text, words):
    configure(text + "\n")
    refused = cli("score", "c.csv")
    assert refused.code == 2
    assert words in refused.err
    assert "passk-eval.toml" in refused.err


def test_lists_tables_and_negations_reach_the_options(cli, monkeypatch):
    seen = []
    monkeypatch.setattr("passk_eval.generate", lambda *_, options: seen.append(options))
    configure(
        'benchmarks = ["aime24", "amc23"]\nraw = true\nstop = "\\n"\nn = 64\n'
        '[engine-options]\ndtype = "float32"\nmax_num_seqs = 4\nhf_overrides = {a = 1}\n'
    )
    cli("generate", "x", "-E", "max-num-seqs=8", "--prompt-template", r"a\neq b\n{problem}")
    (options,) = seen
    assert (options.benchmarks, options.chat, options.n) == (["aime24", "amc23"], False, 64)
    assert (options.stop, options.prompt_template) == (["\n"], "a\\neq b\n{problem}")
    assert options.engine_options == {
        "dtype": "float32",
        "max_num_seqs": 8,
        "hf_overrides": {"a": 1},
    }


def test_a_commented_out_table_is_no_configuration(cli):
    Path("pyproject.toml").write_text("# [tool.passk-eval]\n")
    assert cli("benchmarks").code == 0


def test_a_flag_can_turn_off_a_configured_switch(cli):
    Path("counts.csv").write_text("benchmark,id,n,c\na,1,4,1\nb,1,4,2\n")
    Path("passk-eval.toml").write_text("pool = true\n")
    rows = [cli("score", "counts.csv", *flags, "--format", "json") for flags in ([], ["--no-pool"])]
    assert [len(each.json["rows"]) for each in rows] == [1, 3]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("gate m m -E dtype=float32 -E dtype=bfloat16", "dtype"),
        ("gate m m -E max-model-len=8 --engine-option max_model_len=9", "max_model_len"),
        ("compare m m --template-option think=true --template-option think=false", "think"),
        ("generate m --request-field user=a --request-field user=b", "user"),
        ("gate m m --temperature 0.6 --temperature=1", "--temperature"),
        ("gate a b --correct-column x --correct-column y", "--correct-column"),
        ("gate m m --for-base top-p=0.5 --for-base top_p=1", "top_p"),
        ("gate m m --for-base raw=true --for-base chat=true", "chat"),
        ("compare m m --top-p 0.5 --top-p 1", "--top-p"),
    ],
)
def test_an_option_with_two_values_is_an_error(cli, line, name):
    finished = cli(*line.split())
    assert finished.code == 2 and f"{name} is given twice" in finished.err


def test_a_repeat_that_changes_nothing_is_no_error(ks):
    assert ks("--top-k", "5", "--top-k=5", "--stop", "--top-k", "-k", "1", "-k", "2") == [1, 2]


def test_a_second_k_overrides_where_only_one_counts_and_that_is_said(cli):
    Path("a.csv").write_text("id,n,c\n" + "".join(f"{i},64,{i}\n" for i in range(20)))
    Path("b.csv").write_text("id,n,c\n" + "".join(f"{i},64,{i + 20}\n" for i in range(20)))
    done = cli("gate", "a.csv", "b.csv", "--test=calibrated", "-k1", "-k2", "--format=json")
    assert [check["k"] for check in done.json["checks"]] == [2]
    assert "only 2 counts. --no-worse K:POINTS guards another k" in done.err
