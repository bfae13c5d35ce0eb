"""A scripted server, and the gate on it under each of its tests."""

import json
import random
import re

from tests.fake_server import Answer, completion

TESTS = {
    "subsample": ["-m", 8, "--iterations", 500],
    "calibrated": [],
    "across-problems": [],
    "sequential": ["--budget", 700],
}


class Request:
    """What a script sees. Its luck follows from the seed, unless the script draws other luck."""

    def __init__(self, body, tries):
        self.body, self.tries, self.seed = body, tries, body["seed"]
        self.is_base = body["model"] == "base"
        self.is_hot = body["temperature"] > 1
        self.number = int(re.search(r"Say (\d+)", json.dumps(body))[1])
        self.luck = self.luck_of(self.seed)

    def luck_of(self, *key):
        return random.Random(repr((self.is_base, self.number, key)))

    def says(self, right, thought=None, tokens=50, **more):
        thought = f"Try {self.seed}." if thought is None else thought
        text = f"{thought} \\boxed{{{self.number + (not right)}}}"
        return Answer(completion(self.body, text, tokens=tokens, **more))

    def at(self, base, candidate, **more):
        return self.says(self.luck.random() < (base if self.is_base else candidate), **more)

    def cut_off(self, reason="length"):
        return Answer(completion(self.body, f"Try {self.seed}", reason, self.body["max_tokens"]))


def assert_passed(finished, waived=()):
    assert finished.code == 0, finished.err + finished.out
    assert finished.json["waived"] == list(waived)


def advice(finished):
    return [
        word for name in re.findall(r"--allow (\S+)", finished.err) for word in ("--allow", name)
    ]
