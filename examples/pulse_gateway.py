"""A small gateway: it answers each line of standard input with a model, within the account's budget.

The whole conversation is one Action, and each request to the model is one Call.

    export PULSE_URL=https://localhost:8471 PULSE_KEY=... PULSE_CA=.../tls/ca.pem
    export PULSE_ACCOUNT=u_42 PULSE_ACTION_TYPE=chat.frontier
    export MODEL_URL=http://localhost:8000/v1/chat/completions MODEL=...
    echo "Name three rivers." | python examples/pulse_gateway.py
"""

import sys
from os import environ

import httpx2

from tollbook import pulse

MAX_TOKENS = 200
TEMPLATE_TOKENS = 64  # What the model's chat template may add to a prompt.


def answer(prompt: str, action: pulse.Action, model: httpx2.Client) -> str:
    request = {
        "model": environ.get("MODEL", "default"),
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": MAX_TOKENS,
    }
    # A token is at least one byte, so this is the worst case. It is admitted before the model is asked.
    with action.call(tokens_in=len(prompt.encode()) + TEMPLATE_TOKENS, tokens_out=MAX_TOKENS) as call:
        reply = model.post(environ["MODEL_URL"], json=request).raise_for_status().json()
        call.record(tokens_in=reply["usage"]["prompt_tokens"], tokens_out=reply["usage"]["completion_tokens"])
    return reply["choices"][0]["message"]["content"]


def main() -> None:
    tenant, ca = environ.get("PULSE_TENANT", "default"), environ.get("PULSE_CA")
    with (
        httpx2.Client(timeout=60) as model,
        pulse.Client(environ["PULSE_URL"], environ["PULSE_KEY"], tenant=tenant, tls=ca) as charging,
        charging.authorise(environ["PULSE_ACCOUNT"], environ["PULSE_ACTION_TYPE"]) as action,
    ):
        for prompt in sys.stdin:
            print(answer(prompt.strip(), action, model), flush=True)


if __name__ == "__main__":
    try:
        main()
    except pulse.PulseError as error:
        sys.exit(str(error))
