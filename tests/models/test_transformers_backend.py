from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from passk_eval.models.engine import Request, Task
from passk_eval.models.worker import load_engine
from passk_eval.options import Sampling
from tests.tiny_models import make_tokenizer

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def task(prompt, number=0, max_tokens=2, stop=()):
    ids = make_tokenizer()(prompt)["input_ids"]
    return Task(
        number=number,
        name=prompt,
        prompt=prompt,
        token_ids=ids,
        max_tokens=max_tokens,
        stop=stop,
        first_seed=10**6 * number,
    )


def sample(engine, tasks, n):
    for each in tasks:
        engine.add(Request(each, range(n)))
    samples = []
    while engine.busy():
        samples += engine.step()
    return sorted(samples)


@pytest.mark.parametrize(
    "sampling",
    [
        Sampling(),
        Sampling(temperature=1.7),
        Sampling(top_k=3),
        Sampling(top_p=0.8),
        Sampling(temperature=2, top_k=6, top_p=0.7),
        Sampling(temperature=2, min_p=0.3),
        Sampling(temperature=3, presence_penalty=2),
        Sampling(temperature=2, top_p=0.8, min_p=0.2, presence_penalty=-1.5),
    ],
)
def test_against_the_exact_distribution_of_two_tokens(spec, sampling):
    model = transformers.AutoModelForCausalLM.from_pretrained(spec.model)
    tokenizer, asked, n = make_tokenizer(), task("1+2="), 20_000
    warpers = [
        transformers.TemperatureLogitsWarper(float(sampling.temperature)),
        transformers.MinPLogitsWarper(sampling.min_p),
        transformers.TopKLogitsWarper(sampling.top_k or 99),
        transformers.TopPLogitsWarper(sampling.top_p),
    ]

    def chances(tokens):
        logits = model(torch.tensor([[*asked.token_ids, *tokens]])).logits[:, -1].detach()
        logits[0, tokens] -= sampling.presence_penalty  # The prompt's tokens go free.
        return transformers.LogitsProcessorList(warpers)(None, logits).softmax(-1)[0].tolist()

    exact = Counter()
    for first, p in enumerate(chances([])):
        for second, q in enumerate(chances([first])):
            tokens = [first] if first == tokenizer.eos_token_id else [first, second]
            exact[tokenizer.decode(tokens, skip_special_tokens=True)] += p * q
    engine = load_engine(replace(spec, sampling=sampling))
    seen = Counter(each.text for each in sample(engine, [asked], n))
    assert all(exact[text] > 0 for text in seen)
    common = [text for text, p in exact.items() if p * n >= 10]
    observed = np.array([seen[text] for text in common], float)
    expected = np.array([exact[text] * n for text in common])
    if n - expected.sum() > 1:
        observed, expected = (np.append(each, n - each.sum()) for each in (observed, expected))
    assert stats.chisquare(observed, expected * observed.sum() / expected.sum()).pvalue > 0.001


def count_tokens(engine):
    """The tokens of each call of the model from now on."""
    calls = []
    embeddings = engine._model.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, inputs, __: calls.append(inputs[0].numel()))
    return calls


def test_each_distinct_prefix_is_computed_once(spec):
    engine = load_engine(spec)
    calls = count_tokens(engine)
    samples = sample(engine, [task("1+2=")], 1024)
    assert len(samples) == 1024
    assert 5 < sum(calls) <= 5 + len(make_tokenizer())
    calls.clear()
    assert sample(engine, [task("1+2=")], 8) == samples[:8]
    assert not calls


def test_prompts_that_begin_alike_share_that_work(spec):
    engine = load_engine(spec)
    calls = count_tokens(engine)
    sample(engine, [task("1+1=2\n" * 8 + f"{a}+2=", a, max_tokens=1) for a in range(5)], 1)
    assert sum(calls) == 53 + 4 * 4


def test_a_new_request_does_not_wait_for_a_long_answer(spec):
    engine = load_engine(replace(spec, sampling=Sampling(temperature=0)))
    engine.add(Request(task("1+2=", 0, max_tokens=20), [0]))
    engine.step()
    engine.add(Request(task("3+4=", 1, max_tokens=1), [0]))
    assert [each.task for each in engine.step()] == [1]
    assert engine.busy()


def test_a_problems_short_answers_come_back_together(spec):
    engine = load_engine(spec)
    engine.add(Request(task("1", max_tokens=8, stop=("=",)), range(200)))
    samples = next(filter(None, iter(engine.step, None)))
    assert [each.position for each in samples] == list(range(200))
    assert len({each.tokens for each in samples}) > 1


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        ("llama", {}),
        ("gpt2", {"n_positions": 32}),
        ("mistral", {"sliding_window": 4}),
        ("gemma2", {"sliding_window": 4, "head_dim": 8}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_small_requests_at_any_moment_give_each_sample_as_if_alone(spec, tmp_path, kind, own):
    from passk_eval.models.transformers_backend import uniforms

    sizes = {"vocab_size": 19, "hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.5}
    layers = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.AutoConfig.for_model(kind, **sizes, **layers, **own)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(tmp_path)
    prompts = ["1+2=", "", "1+2=3\n0+0=0\n3+3=", "1+2=3\n4"]
    tasks = [task(prompt, number, max_tokens=14) for number, prompt in enumerate(prompts)]

    def alone(asked, index):
        tokens, seed = [], np.array([asked.first_seed + index], np.uint64)
        while len(tokens) < asked.max_tokens and tokens[-1:] != [2]:
            logits = model(torch.tensor([[*asked.token_ids, *tokens]])).logits[0, -1].detach()
            quantile = uniforms(seed, np.array([len(tokens)], np.uint64))[0]
            tokens.append(int((logits.double().softmax(-1).cumsum(-1) <= quantile).sum()))
        return make_tokenizer().decode(tokens, skip_special_tokens=True), len(tokens)

    engine = load_engine(replace(spec, model=tmp_path, options={"max_num_seqs": 12}))
    engine._cheap_padding = 200  # A model this small would let no request join a running batch.
    samples = []
    for first in range(0, 6, 2):
        for asked in tasks:
            engine.add(Request(asked, [first, first + 1]))
            for _ in range(1 + asked.number):
                samples += engine.step()
    samples += sample(engine, [], 0)
    expected = [alone(asked, index) for asked in tasks for index in range(6)]
    assert [(each.text, each.tokens) for each in sorted(samples)] == expected


@pytest.mark.parametrize(
    "options", [{"max_num_seqs": 1}, {"max_num_seqs": 7}, {"cache_bytes": 9e4}]
)
def test_the_same_samples_at_any_batch_size_and_padding(spec, options):
    tasks = [task(prompt, i, 6) for i, prompt in enumerate(["1+2=", "4", "0+0=0\n3+3="])]
    together = sample(load_engine(spec), tasks, 30)
    assert sample(load_engine(replace(spec, options=options)), tasks, 30) == together
    assert len(together) == 90


def test_temperature_zero_is_greedy(spec):
    model = transformers.AutoModelForCausalLM.from_pretrained(spec.model)
    asked = task("1+2=", max_tokens=4)
    greedy = model.generate(torch.tensor([asked.token_ids]), max_new_tokens=4, do_sample=False)
    samples = sample(load_engine(replace(spec, sampling=Sampling(temperature=0))), [asked], 3)
    assert {s.text for s in samples} == {make_tokenizer().decode(greedy[0, 5:])}


def test_a_stop_string_cuts_the_text_that_would_have_come(spec):
    engine, stop = load_engine(spec), ("\n\n", "=1")
    whole = sample(engine, [task("1", max_tokens=20)], 200)
    stopped = sample(engine, [task("1", max_tokens=20, stop=stop)], 200)
    for full, cut in zip(whole, stopped, strict=True):
        places = [full.text.find(s) for s in stop if s in full.text]
        expected = (full.text[: min(places)], "stop") if places else full[2:4]
        assert (cut.text, cut.finish_reason) == expected
    assert {each.finish_reason for each in whole} >= {"length"}
    assert stopped != whole


def test_an_end_token_or_a_special_stop_string_ends_a_sample():
    from passk_eval.models.tokenizer import Endings

    endings, asked = Endings(make_tokenizer(), [4]), task("1", max_tokens=9, stop=("<|user|>",))
    assert [endings.finish(asked, [6, last]) for last in (2, 3, 4)] == [("1", "stop")] * 3
    assert endings.finish(asked, [6, 7]) is None


def test_draws_of_neighbouring_seeds_and_positions_are_unrelated():
    from passk_eval.models.transformers_backend import uniforms

    seeds = np.arange(100_000, dtype=np.uint64)
    first, second = (uniforms(seeds, np.full(len(seeds), at, np.uint64)) for at in (0, 1))
    assert stats.kstest(first, "uniform").pvalue > 0.001
    for a, b in [(first, second), (first[1:], first[:-1]), (first[1:], second[:-1])]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.012
