"""One answer in the shape of each API: the whole reply, and the events of the same reply as a stream."""

import json
from dataclasses import dataclass, field

WORDS = ["Hello", " from", " the", " mock"]


def sse(data, event=None):
    name = f"event: {event}\n" if event else ""
    return f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


@dataclass
class Answer:
    id: str = "reply"
    model: str = "house"
    tokens_in: int = 10
    tokens_out: int = 500
    cached: int = 0  # beside `tokens_in`
    was_cut: bool = False
    tools: list = field(default_factory=list)  # a name and its arguments; a string is a custom tool's input
    words: list = field(default_factory=lambda: WORDS)

    @property
    def calls(self):
        return [(f"call_{self.id}_{number}", *tool) for number, tool in enumerate(self.tools)]

    @property
    def text(self):
        return "".join(self.words)


def chat(answer, body):
    head = {"id": answer.id, "object": "chat.completion", "created": 1, "model": answer.model}
    prompt = answer.tokens_in + answer.cached
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": answer.tokens_out,
        "total_tokens": prompt + answer.tokens_out,
    }
    if answer.cached:
        usage["prompt_tokens_details"] = {"cached_tokens": answer.cached}
    calls = [
        {
            "index": index,
            "id": id_,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(args)},
        }
        for index, (id_, name, args) in enumerate(answer.calls)
    ]
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "length" if answer.was_cut else "stop"}
    message = {"role": "assistant", "content": answer.text} | ({"tool_calls": calls} if calls else {})
    deltas = [{"content": word} for word in answer.words] + [{"tool_calls": [call]} for call in calls]
    deltas[0] |= {"role": "assistant"}
    head_of_chunk = head | {"object": "chat.completion.chunk"}
    events = [sse({**head_of_chunk, "choices": [{"index": 0, "delta": delta}]}) for delta in deltas]
    events.append(sse({**head_of_chunk, "choices": [{**end, "delta": {}}]}))
    if body.get("stream_options", {}).get("include_usage"):
        events.append(sse({**head_of_chunk, "choices": [], "usage": usage}))
    return {**head, "choices": [{**end, "message": message}], "usage": usage}, [*events, sse("[DONE]")]


def messages(answer, body):
    head = {"id": answer.id, "type": "message", "role": "assistant", "model": answer.model}
    reason = "tool_use" if answer.tools else "max_tokens" if answer.was_cut else "end_turn"
    end = {"stop_reason": reason, "stop_sequence": None}
    usage = {"input_tokens": answer.tokens_in, "output_tokens": answer.tokens_out}
    if answer.cached:
        usage["cache_read_input_tokens"] = answer.cached
    calls = [{"type": "tool_use", "id": id_, "name": name, "input": args} for id_, name, args in answer.calls]
    blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": word} for word in answer.words])]
    blocks += [
        (call | {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(call["input"])}])
        for call in calls
    ]
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}}
    ]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": answer.tokens_out}},
        {"type": "message_stop"},
    ]
    whole = {**head, **end, "content": [{"type": "text", "text": answer.text}, *calls], "usage": usage}
    return whole, [sse(event, event["type"]) for event in events]


def responses(answer, body):
    head = {"id": answer.id, "object": "response", "created_at": 1, "model": answer.model, "error": None}
    head |= {"store": body.get("store", True), "background": body.get("background", False)}
    prompt = answer.tokens_in + answer.cached
    usage = {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": answer.cached},
        "output_tokens": answer.tokens_out,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": prompt + answer.tokens_out,
    }
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    said = {
        "type": "message",
        "id": f"msg_{answer.id}",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    calls = [
        {"id": f"fc_{id_}", "call_id": id_, "name": name}
        | (
            {"type": "custom_tool_call", "input": args}
            if isinstance(args, str)
            else {"type": "function_call", "arguments": json.dumps(args)}
        )
        for id_, name, args in answer.calls
    ]
    status = "incomplete" if answer.was_cut else "completed"
    whole = head | {"status": status, "output": [said, *calls], "usage": usage}
    at = {"item_id": said["id"], "output_index": 0, "content_index": 0}
    events = [
        {
            "type": "response.created",
            "response": head | {"status": "in_progress", "output": [], "usage": None},
        },
        {"type": "response.output_item.added", "output_index": 0, "item": said | {"content": []}},
        {"type": "response.content_part.added", **at, "part": part | {"text": ""}},
        *(
            {"type": "response.output_text.delta", **at, "delta": word, "logprobs": []}
            for word in answer.words
        ),
        *(
            {"type": "response.output_item.done", "output_index": index, "item": item}
            for index, item in enumerate(whole["output"])
        ),
        {"type": f"response.{status}", "response": whole},
    ]
    return whole, [
        sse(event | {"sequence_number": number}, event["type"]) for number, event in enumerate(events)
    ]


def gemini(answer, body):
    """Its calls have no ids, its events end in CRLF, and only the last one's counts are right."""

    def reply(parts, usage, **end):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **end}
        return {
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": answer.model,
            "responseId": answer.id,
        }

    usage = {"promptTokenCount": answer.tokens_in + answer.cached, "candidatesTokenCount": answer.tokens_out}
    if answer.cached:
        usage["cachedContentTokenCount"] = answer.cached
    calls = [{"functionCall": {"name": name, "args": args}} for name, args in answer.tools]
    end = {"finishReason": "MAX_TOKENS" if answer.was_cut else "STOP"}
    events = [reply([{"text": word}], {"promptTokenCount": 1}) for word in answer.words[:-1]]
    events.append(reply([{"text": answer.words[-1]}, *calls], usage, **end))
    whole = reply([{"text": answer.text}, *calls], usage, **end)
    return whole, [f"data: {json.dumps(event)}\r\n\r\n".encode() for event in events]


def embeddings(answer, body):
    usage = {"prompt_tokens": answer.tokens_in, "total_tokens": answer.tokens_in}
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, -0.5]}]
    return {"object": "list", "model": answer.model, "data": data, "usage": usage}, []


def shape_for(path):
    ends = {
        "/messages": messages,
        "/responses": responses,
        "/compact": responses,
        "ontent": gemini,
        "/embeddings": embeddings,
    }
    return next((shape for end, shape in ends.items() if path.endswith(end)), chat)
