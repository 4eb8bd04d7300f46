"""A pydantic-ai agent with a paid tool. One run of the agent is one turn.

pip install 'pydantic-ai-slim[openai]'
export TOLLBOOK_URL=http://127.0.0.1:8470 TOLLBOOK_KEY=tb_service_... MODEL=gpt-4o-mini
python examples/pydantic_ai_agent.py u_42 "Text Ana that I am running late."
"""

import asyncio
import sys
from os import environ

from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import tollbook

URL, KEY = environ["TOLLBOOK_URL"], environ["TOLLBOOK_KEY"]

gateway = OpenAIProvider(base_url=f"{URL}/v1", api_key=KEY)
agent = Agent(OpenAIChatModel(environ["MODEL"], provider=gateway), deps_type=tollbook.AsyncTurn)


@agent.tool
async def send_sms(context: RunContext[tollbook.AsyncTurn], to: str, text: str) -> str:
    """Send a text message."""
    async with context.deps.tool("sms", cost="0.0079"):  # Raises before it runs, if the account cannot pay.
        print(f"SMS to {to}: {text}")  # A real one would call a paid API.
    return "sent"


async def main(account: str, prompt: str) -> None:
    async with tollbook.AsyncClient(URL, KEY) as book, book.turn(account=account) as turn:
        result = await agent.run(prompt, deps=turn, model_settings={"extra_headers": turn.headers})
        print(result.output)
    print(f"Charged {turn.record.price_charged} {turn.record.cost_currency}")


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:]))
    except tollbook.Refused as refusal:
        sys.exit(str(refusal))
