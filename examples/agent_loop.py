"""A plain agent loop with a paid tool. Its model calls and its text messages are one turn, under one limit.

export TOLLBOOK_URL=http://127.0.0.1:8470 TOLLBOOK_KEY=tb_service_... MODEL=gpt-4o-mini
python examples/agent_loop.py u_42 "Text Ana that I am running late."
"""

import json
import sys
from os import environ
from typing import Any

from openai import OpenAI

import tollbook

SMS_COST = "0.0079"
SEND_SMS = {
    "name": "send_sms",
    "description": "Send a text message.",
    "parameters": {
        "type": "object",
        "properties": {"to": {"type": "string"}, "text": {"type": "string"}},
        "required": ["to", "text"],
    },
}


def send_sms(to: str, text: str) -> str:
    print(f"SMS to {to}: {text}")  # A real one would call a paid API.
    return "sent"


def answer(prompt: str, model: OpenAI, turn: tollbook.Turn) -> str | None:
    messages: list[Any] = [{"role": "user", "content": prompt}]
    while True:
        reply = model.chat.completions.create(
            model=environ["MODEL"],
            messages=messages,
            tools=[{"type": "function", "function": SEND_SMS}],
            extra_headers=turn.headers,
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            with turn.tool("sms", cost=SMS_COST):  # Raises before it runs, if the account cannot pay.
                result = send_sms(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def main(account: str, prompt: str) -> None:
    url, key = environ["TOLLBOOK_URL"], environ["TOLLBOOK_KEY"]
    with (
        OpenAI(base_url=f"{url}/v1", api_key=key) as model,
        tollbook.Client(url, key) as book,
        book.turn(account=account) as turn,
    ):
        print(answer(prompt, model, turn))
    print(f"Charged {turn.record.price_charged} {turn.record.cost_currency}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except tollbook.Refused as refusal:
        sys.exit(str(refusal))
