"""Shards a checkpoint with torch's FSDP in four processes, and saves it as verl does.

python -m tests.models.fsdp_writer CHECKPOINT FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import torch
import torch.distributed as distributed
from torch.distributed import fsdp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from transformers import LlamaForCausalLM

RANKS = 4


def first_version(model, mesh):
    strategy = "HYBRID_SHARD" if mesh and mesh.ndim == 2 else "FULL_SHARD"
    wrapped = fsdp.FullyShardedDataParallel(
        model,
        device_id=torch.device("cpu"),
        device_mesh=mesh,
        sharding_strategy=fsdp.ShardingStrategy[strategy],
        use_orig_params=False,
    )
    with wrapped.state_dict_type(wrapped, fsdp.StateDictType.SHARDED_STATE_DICT):
        return wrapped.state_dict()


def second_version(model, mesh, **more):
    for module in (*model.model.layers, model):
        fsdp.fully_shard(module, mesh=mesh, **more)
    return model.state_dict()


def by_columns(model, mesh):
    return second_version(model, mesh, shard_placement_fn=lambda weight: Shard(weight.ndim - 1))


def with_tensor_parallelism(model, mesh):
    parallelize_module(model.model.layers[0].mlp, mesh["tp"], {"up_proj": ColwiseParallel()})
    return second_version(model, mesh["fsdp"])


def write(rank, checkpoint, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    flat = init_device_mesh("cpu", (RANKS,), mesh_dim_names=("fsdp",))
    hybrid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("ddp", "fsdp"))
    split = init_device_mesh("cpu", (2, 2), mesh_dim_names=("fsdp", "tp"))
    layouts = {
        "fsdp1": (first_version, flat),
        "fsdp1-hybrid": (first_version, hybrid),
        "fsdp1-no-mesh": (first_version, None),
        "fsdp2": (second_version, flat),
        "fsdp2-hybrid": (second_version, hybrid),
        "fsdp2-columns": (by_columns, flat),
        "fsdp2-tensor-parallel": (with_tensor_parallelism, split),
    }
    for name, (shard, mesh) in layouts.items():
        step = folder / name / "global_step_10"
        actor = step / "actor"
        actor.mkdir(parents=True, exist_ok=True)
        state = shard(LlamaForCausalLM.from_pretrained(checkpoint), mesh)
        torch.save(state, actor / f"model_world_size_{RANKS}_rank_{rank}.pt")
        torch.save({}, actor / f"optim_world_size_{RANKS}_rank_{rank}.pt")
        if rank == 0:
            only_json = shutil.ignore_patterns("*.safetensors", "*.jsonl", "training.json")
            shutil.copytree(checkpoint, actor / "huggingface", ignore=only_json)
            (actor / "fsdp_config.json").write_text(json.dumps({"world_size": RANKS}))
            torch.save({}, step / "data.pt")
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    # Forked, so that the libraries are imported once.
    paths = tuple(Path(each).resolve() for each in sys.argv[1:])
    torch.multiprocessing.start_processes(write, paths, RANKS, start_method="fork")
