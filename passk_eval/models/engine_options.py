"""Which engine options are allowed, and which of them belong to a run's fingerprint."""

from collections.abc import Mapping
from typing import Any

from passk_eval.errors import PasskError

# These change speed or memory alone. Any other option counts as changing the distribution.
# A max_model_len that cuts a budget is accounted for problem by problem.
_SPEED_ONLY = frozenset(
    {
        "all2all_backend",
        "async_scheduling",
        "async_scheduling_depth",
        "attention_backend",
        "attn_implementation",
        "block_size",
        "cache_bytes",
        "compilation_config",
        "cpu_offload_gb",
        "cpu_offload_params",
        "cudagraph_capture_sizes",
        "decode_context_parallel_size",
        "device",
        "device_ids",
        "device_map",
        "device_memory_utilization",
        "disable_cascade_attn",
        "disable_custom_all_reduce",
        "disable_hybrid_kv_cache_manager",
        "disable_log_stats",
        "distributed_executor_backend",
        "distributed_timeout_seconds",
        "download_dir",
        "enable_chunked_prefill",
        "enable_dbo",
        "enable_eplb",
        "enable_expert_parallel",
        "enable_extensible_kv_cache",
        "enable_flashinfer_autotune",
        "enable_prefix_caching",
        "enable_sleep_mode",
        "enforce_eager",
        "fully_sharded_loras",
        "gpu_memory_utilization",
        "hf_token",
        "kv_cache_memory_bytes",
        "kv_offloading_backend",
        "kv_offloading_size",
        "language_model_only",
        "limit_mm_per_prompt",
        "log_level",
        "long_prefill_token_threshold",
        "low_cpu_mem_usage",
        "max_cpu_loras",
        "max_cudagraph_capture_size",
        "max_lora_rank",
        "max_loras",
        "max_memory",
        "max_model_len",
        "max_num_active_seqs",
        "max_num_batched_tokens",
        "max_num_scheduled_tokens",
        "max_num_seqs",
        "max_parallel_loading_workers",
        "mm_processor_cache_gb",
        "num_gpu_blocks_override",
        "numa_bind",
        "offload_backend",
        "offload_folder",
        "offload_group_size",
        "offload_num_in_group",
        "offload_params",
        "offload_prefetch_step",
        "optimization_level",
        "performance_mode",
        "pipeline_parallel_size",
        "prefill_context_parallel_size",
        "prefill_schedule_interval",
        "prefix_caching_hash_algo",
        "safetensors_load_strategy",
        "safetensors_prefetch_block_size",
        "safetensors_prefetch_num_threads",
        "scheduler_reserve_full_isl",
        "scheduling_policy",
        "seed",
        "skip_mm_profiling",
        "stream_interval",
        "swap_space",
        "token",
        "use_tqdm_on_load",
        "watermark",
    }
)
_USE_INSTEAD = {
    "model": "the checkpoint argument",
    "tokenizer": "a checkpoint folder that holds that tokenizer",
    "revision": "OWNER/NAME@REVISION as the checkpoint",
    "generation_config": "--temperature, --top-p and --top-k",
    "override_generation_config": "--temperature, --top-p and --top-k",
    "temperature": "--temperature",
    "top_p": "--top-p",
    "top_k": "--top-k",
    "min_p": "--min-p",
    "presence_penalty": "--presence-penalty",
    "max_tokens": "--max-tokens",
    "trust_remote_code": "--trust-remote-code",
    "weights_only": "a file of plain tensors",
    "data_parallel_size": "--replicas",
    "tensor_parallel_size": "--tensor-parallel",
}


def check_engine_options(options: Mapping[str, Any]) -> None:
    for key in options:
        if key in _USE_INSTEAD:
            raise PasskError(f"the engine option {key} is not taken. Use {_USE_INSTEAD[key]}.")
    length = options.get("max_model_len", 2)
    if not isinstance(length, int) or length < 2:
        raise PasskError(f"max_model_len={length} is no number of tokens. Write it as 32768.")


def distribution_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in options.items()
        if key not in _SPEED_ONLY and (key, value) != ("dtype", "auto")
    }
