"""A runner: the model may call a calculator, and must then say the sum."""

import json

from openai import AsyncOpenAI

NUMBERS = {"a": {"type": "integer"}, "b": {"type": "integer"}}
ADD = {"name": "add", "parameters": {"type": "object", "properties": NUMBERS}}


async def play(problem, gold, model, base_url, api_key, seed, temperature, max_tokens, turns=4):
    messages, tokens = [{"role": "user", "content": problem}], 0
    async with AsyncOpenAI(base_url=base_url, api_key=api_key, max_retries=0) as client:
        for turn in range(turns):
            reply = await client.chat.completions.create(
                model=model,
                messages=messages,
                tools=[{"type": "function", "function": ADD}],
                seed=seed + 1_000_003 * turn,
                temperature=temperature,
                max_tokens=max_tokens,
            )
            choice = reply.choices[0]
            messages.append(choice.message.model_dump(exclude_none=True))
            tokens += reply.usage.completion_tokens
            if not choice.message.tool_calls:
                break
            for call in choice.message.tool_calls:
                result = add(call.function.arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return {
        "correct": (choice.message.content or "").strip().endswith(gold),
        "messages": messages,
        "tokens": tokens,
        "finish_reason": "length" if choice.message.tool_calls else choice.finish_reason,
    }


def add(arguments):
    """A bad call is the model's mistake. To raise here would make it a crash, and no sample."""
    try:
        numbers = json.loads(arguments)
        return str(numbers["a"] + numbers["b"])
    except (ValueError, KeyError, TypeError):
        return "Give two integers, a and b."
