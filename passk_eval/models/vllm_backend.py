"""vLLM, driven step by step so that each sample comes back the moment that it finishes."""

import os
from dataclasses import replace
from typing import Any

import vllm
from vllm.lora.request import LoRARequest
from vllm.platforms import current_platform
from vllm.sampling_params import RequestOutputKind

from passk_eval.models import vllm_files
from passk_eval.models.checkpoint import mistral_tokenizer, read_json
from passk_eval.models.engine import EngineSpec, Request, Sample, Task
from passk_eval.models.tokenizer import Endings, load_tokenizer

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


_HALF_A_GPU = 0.45


class VllmEngine:
    eager = True

    def __init__(self, spec: EngineSpec) -> None:
        self.version = f"vllm {vllm.__version__}"
        self._spec = spec
        tokenizer = load_tokenizer(spec.tokenizer, spec.trust_remote_code)
        self._endings = Endings(tokenizer, spec.end_tokens)
        self._tasks: dict[int, Task] = {}
        # vLLM takes a narrower range than we do. It should say so before the model loads.
        vllm.SamplingParams(temperature=spec.sampling.temperature)
        model, adapter = vllm_files.prepare(spec)
        self._adapter = adapter and LoRARequest("adapter", 1, str(adapter))
        self.llm = vllm.LLM(**engine_arguments(replace(spec, model=model, adapter=adapter)))
        self._engine = self.llm.llm_engine
        self.capacity = 2 * self._engine.vllm_config.scheduler_config.max_num_seqs
        self.leaves_room = spec.options.get("gpu_memory_utilization", 1) <= _HALF_A_GPU

    def add(self, request: Request) -> None:
        # One request a sample: with n > 1, finished samples would wait for their slowest sibling.
        # The prefix cache still computes the prompt once.
        task = self._tasks[request.task.number] = request.task
        stop_ids = sorted(self._endings.stop_ids(task))
        for index in request.indexes:
            self._engine.add_request(
                f"{task.number}:{index}",
                {"type": "token", "prompt_token_ids": list(task.token_ids)},
                sampling_params(self._spec, task, index, stop_ids),
                lora_request=self._adapter,
            )

    def busy(self) -> bool:
        return bool(self._engine.has_unfinished_requests())

    def step(self) -> list[Sample]:
        samples = []
        for result in self._engine.step():
            if result.finished:
                task, index = map(int, result.request_id.split(":"))
                output = result.outputs[0]
                text, reason = self._endings.read(self._tasks[task], output.token_ids)
                if output.finish_reason != "length":
                    reason = output.finish_reason
                samples.append(Sample(task, index, text, reason, len(output.token_ids)))
        return samples


def sampling_params(spec: EngineSpec, task: Task, index: int, stop_ids: list[int]) -> Any:
    """Every field that shapes the distribution is set, so that no default can."""
    return vllm.SamplingParams(
        n=1,
        seed=task.first_seed + index,
        **vars(spec.sampling),
        repetition_penalty=1.0,
        frequency_penalty=0.0,
        min_tokens=0,
        max_tokens=task.max_tokens,
        stop=list(task.stop),
        stop_token_ids=list(stop_ids),
        # The text is decoded from the ids, so vLLM needs its own only to find a stop string.
        detokenize=bool(task.stop),
        output_kind=RequestOutputKind.FINAL_ONLY,
    )


def engine_arguments(spec: EngineSpec) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "model": str(spec.model),
        "tokenizer": str(spec.tokenizer),
        "generation_config": "vllm",
        "max_model_len": spec.longest,
        "tensor_parallel_size": spec.tensor_parallel,
        "trust_remote_code": spec.trust_remote_code,
        # Puts throughput and pre-emptions into the log, every ten seconds.
        "disable_log_stats": False,
    }
    if mistral_tokenizer(spec.tokenizer):
        arguments["tokenizer_mode"] = "mistral"
    if spec.adapter:
        config = read_json(spec.adapter / "adapter_config.json")
        rank = max([config.get("r", 8), *(config.get("rank_pattern") or {}).values()])
        fitting = next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank)
        arguments |= {"enable_lora": True, "max_lora_rank": fitting}
    if current_platform.is_cpu():
        # Seeded requests crash there with chunked prefill; the rest is what starts and runs best.
        os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
        arguments |= {
            "enable_chunked_prefill": False,
            "dtype": "float32",
            "enforce_eager": True,
            "block_size": 32,
        }
    elif hasattr(vllm.EngineArgs, "enable_extensible_kv_cache"):
        # That cache takes all that is free, which would starve a trainer on the same GPU. A fixed
        # one takes 92%, and does not start where another process holds some of that.
        arguments["enable_extensible_kv_cache"] = False
    if spec.gpu_share and "device_memory_utilization" not in spec.options:
        arguments["gpu_memory_utilization"] = spec.gpu_share
    return arguments | dict(spec.options)
