"""Real checkpoints that take seconds to make: a tiny Llama, briefly trained to add two digits."""

import itertools
import json
import random
import shutil
from pathlib import Path

DEMO = Path(__file__).resolve().parents[1] / "docs/examples/demo"
SPECIAL = ["<pad>", "<s>", "</s>", "<|user|>", "<|assistant|>"]
ALPHABET = "0123456789+= \n"
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}<|user|>{{ message.content }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
SUMS = [(1, 2), (3, 4), (0, 5), (2, 2), (4, 4), (1, 0)]
# The flags with which the tiny models answer the problems of `write_sums`.
ASKING = ["--raw", "--stop", r"\n", "--max-tokens", "4"]


def copy_demo():
    """Into the working folder: a real RL run's checkpoints, problems and configuration."""
    shutil.copytree(DEMO, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("results"))


def write_sums(path, sums=SUMS):
    rows = [{"id": f"p{a}{b}", "problem": f"{a}+{b}=", "gold": str(a + b)} for a, b in sums]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def make_tokenizer():
    """Like Llama's, it adds a BOS, and so does its chat template."""
    import transformers
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors

    vocabulary = {token: number for number, token in enumerate([*SPECIAL, *ALPHABET])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<pad>"))
    core.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    core.decoder = decoders.Fuse()
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    core.add_special_tokens(SPECIAL)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        chat_template=TEMPLATE,
    )


def save_checkpoints(folders_by_step):
    """Train one model, and save it into each folder on reaching that step."""
    import torch
    import transformers

    tokenizer = make_tokenizer()
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        max_position_embeddings=256,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
    )
    model = transformers.LlamaForCausalLM(config)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    chance = random.Random(0)
    for step in range(1, max(folders_by_step) + 1):
        pairs = [(chance.randrange(5), chance.randrange(6)) for _ in range(32)]
        ids = torch.tensor(tokenizer([f"{a}+{b}={a + b}\n" for a, b in pairs])["input_ids"])
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step in folders_by_step:
            model.save_pretrained(folders_by_step[step])
            tokenizer.save_pretrained(folders_by_step[step])


def save_variant(checkpoint, folder, number):
    """Other weights, as from another training seed."""
    from safetensors.numpy import load_file, save_file

    shutil.copytree(checkpoint, folder)
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"] *= 0.9 - 0.1 * number
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def save_adapter(base, folder, rank=32):
    """A LoRA adapter of a rank above vLLM's default, which changes the answers a lot."""
    import peft
    import torch
    import transformers

    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=["q_proj", "v_proj", "down_proj"],
        init_lora_weights=False,
        task_type="CAUSAL_LM",
    )
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config)
    model.save_pretrained(folder)
    return model.eval()


def save_adapter_with_tokens(base, folder, **lora):
    """Trained as after `add_tokens`: it brings its tokenizer, and embeddings with a further row."""
    import peft
    import torch
    import transformers

    torch.manual_seed(0)
    tokenizer = make_tokenizer()
    tokenizer.add_tokens(["!"])
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    lora = {"target_modules": ["q_proj", "down_proj"], "init_lora_weights": False} | lora
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **lora))
    for name, weight in model.named_parameters():
        if weight.requires_grad and "lora_" not in name:
            weight.data += torch.randn_like(weight) / 20
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval()


def rename_tensors(file, rename):
    from safetensors.torch import load_file, save_file

    save_file({rename(name): tensor.clone() for name, tensor in load_file(file).items()}, file)


def save_reciter(folder, vocabulary_size, script, kind="llama"):
    """A model that follows each token of `script` with the next. No token may stand in it twice."""
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 64, "max_position_embeddings": 256}
    layers = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(kind, vocab_size=vocabulary_size, **sizes, **layers)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        weight.data.fill_("norm" in name)
    for place, (token, following) in enumerate(itertools.pairwise(script)):
        model.get_input_embeddings().weight.data[token, place] = 1
        model.get_output_embeddings().weight.data[following, place] = 10
    model.save_pretrained(folder)


def save_magistral(folder):
    """With nothing but tekken.json for a tokenizer. It thinks 7, and answers 3."""
    import base64

    special = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "<pad>", "[SYSTEM_PROMPT]"]
    special += ["[/SYSTEM_PROMPT]", "[THINK]", "[/THINK]", "[TOOL_CALLS]", "[TOOL_CONTENT]"]
    special += ["[ARGS]", "[CALL_ID]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]"]
    special += ["[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]"]
    size = len(special) + 256
    sizes = {"num_vocab_tokens": 256, "default_vocab_size": size}
    tekken = {
        "config": {"pattern": r"[\s\S]", "version": "v13", **sizes}
        | {"default_num_special_tokens": len(special)},
        "vocab": [
            {"rank": i, "token_bytes": base64.b64encode(bytes([i])).decode(), "token_str": None}
            for i in range(256)
        ],
        "special_tokens": [
            {"rank": i, "token_str": text, "is_control": True} for i, text in enumerate(special)
        ],
    }
    script = ["[/INST]", "[THINK]", "7", "[/THINK]", "[ARGS]", "3", "</s>"]
    ids = [special.index(x) if x in special else len(special) + ord(x) for x in script]
    save_reciter(folder, size, ids, kind="mistral")
    (folder / "tekken.json").write_text(json.dumps(tekken))
    return folder
