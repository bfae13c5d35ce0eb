"""A server on several GPUs gets enough requests, or the user is told how to send them."""

import pytest

from passk_eval.models.server import replica
from tests.fake_server import Answer


@pytest.fixture(autouse=True)
def _small_gpus(monkeypatch, server):
    monkeypatch.setattr(replica, "REQUESTS_PER_GPU", 4)
    server.script = lambda body, tries: server.properly(body, delay=0.05)


def test_each_engine_that_vllm_reports_gets_its_share(generate, server):
    lines = [f'vllm:num_requests_running{{engine="{i}",model_name="m"}} 0.0' for i in range(3)]
    server.card = {"owned_by": "vllm"}
    server.routes["/metrics"] = lambda body: Answer("\n".join(["# HELP", *lines]))
    server.script = lambda body, tries: server.properly(body, delay=0.3)
    assert generate(n=8).code == 0
    assert server.most_open == 12


def test_a_long_job_says_once_that_more_gpus_want_more_requests(generate):
    assert "--concurrency" not in generate(n=2).err
    assert "--concurrency" not in generate("--concurrency", 4, n=16).err
    assert generate(n=16).err.count("for each of its GPUs, raise --concurrency") == 1
