"""An agent's loop, written the ordinary way with each official SDK. None of it knows of Tollbook."""

import anthropic
import openai
from google import genai
from google.genai import types

PROMPT = "Plan my trip"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def weather(city: str, days: float) -> str:
    """The weather in a city."""
    return "sunny"


def chat(url, key, stream):
    messages = [{"role": "user", "content": PROMPT}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    with openai.OpenAI(base_url=f"{url}/v1", api_key=key) as client:
        while True:
            call = {"model": "house", "messages": messages, "tools": tools}
            if stream:
                with client.chat.completions.stream(**call) as events:
                    message = events.get_final_completion().choices[0].message
            else:
                message = client.chat.completions.create(**call).choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            messages += [
                {"role": "tool", "tool_call_id": each.id, "content": "sunny"} for each in message.tool_calls
            ]


def responses(url, key, stream):
    """Streamed, it sends the whole history as Codex does. Otherwise it continues the stored response."""
    call = {"model": "house", "input": [{"role": "user", "content": PROMPT}]}
    call["tools"] = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    with openai.OpenAI(base_url=f"{url}/v1", api_key=key) as client:
        while True:
            if stream:
                with client.responses.stream(**call, store=False) as events:
                    reply = events.get_final_response()
            else:
                reply = client.responses.create(**call)
            calls = [item for item in reply.output if item.type == "function_call"]
            if not calls:
                return reply.output_text
            results = [
                {"type": "function_call_output", "call_id": each.call_id, "output": "sunny"} for each in calls
            ]
            if stream:
                call["input"] += [*reply.output, *results]
            else:
                call |= {"input": results, "previous_response_id": reply.id}


def messages(url, key, stream):
    history = [{"role": "user", "content": PROMPT}]
    call = {
        "model": "house",
        "max_tokens": 1000,
        "messages": history,
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
    }
    with anthropic.Anthropic(base_url=url, api_key=key) as client:
        while True:
            if stream:
                with client.messages.stream(**call) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(**call)
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                return reply.content[0].text
            results = [{"type": "tool_result", "tool_use_id": each.id, "content": "sunny"} for each in calls]
            history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def gemini_client(url, key):
    retries = types.HttpRetryOptions(attempts=3, initial_delay=0.01, jitter=0.01)
    return genai.Client(
        api_key=key, vertexai=False, http_options=types.HttpOptions(base_url=url, retry_options=retries)
    )


def gemini(url, key, stream):
    """The SDK runs the loop itself."""
    with gemini_client(url, key) as client:
        session = client.chats.create(model="house", config=types.GenerateContentConfig(tools=[weather]))
        if not stream:
            return session.send_message(PROMPT).text
        parts = [part for chunk in session.send_message_stream(PROMPT) for part in chunk.parts]
        return "".join([part.text for part in parts if part.text][-4:])


def run_loop(api, url, key, stream=False):
    return {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}[api.name](
        url, key, stream
    )
