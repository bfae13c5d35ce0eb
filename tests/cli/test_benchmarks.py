def test_the_table_lists_every_benchmark_within_80_columns(cli):
    table = cli("benchmarks").out
    names = [row["name"] for row in cli("benchmarks", "--format", "json").json["rows"]]
    assert len(names) == 22
    assert [line.split()[0] for line in table.splitlines()[1:23]] == names
    assert max(map(len, table.splitlines())) <= 80


def test_json_has_the_source_the_prompt_and_the_suites(cli):
    catalog = cli("benchmarks", "--format", "json").json
    rows = {row["name"]: row for row in catalog["rows"]}
    assert (rows["gsm8k"]["hub_id"], rows["gsm8k"]["subset"]) == ("openai/gsm8k", "main")
    assert r"\boxed{}" in rows["aime24"]["protocol"]["system_prompt"]
    assert sum(rows[name]["problems"] for name in catalog["suites"]["math"]) == 1547
