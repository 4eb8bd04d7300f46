// An agent loop with a paid tool: the official `openai` package for the model, and `fetch` for the turn API.
//
//     export TOLLBOOK_URL=http://127.0.0.1:8470 TOLLBOOK_KEY=tb_service_... MODEL=gpt-4o-mini
//     npm install && npm start -- u_42 "Text Ana that I am running late."

import { randomUUID } from "node:crypto";
import OpenAI from "openai";

const { TOLLBOOK_URL: url, TOLLBOOK_KEY: key, MODEL: model = "gpt-4o-mini" } = process.env;
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: key });

const SMS_COST = "0.0079"; // Amounts stay strings: a JavaScript number is not exact.
const SEND_SMS: OpenAI.ChatCompletionTool = {
  type: "function",
  function: {
    name: "send_sms",
    description: "Send a text message.",
    parameters: {
      type: "object",
      properties: { to: { type: "string" }, text: { type: "string" } },
      required: ["to", "text"],
    },
  },
};

interface Turn {
  turn_id: string;
  account: string;
  record: { price_charged: string; price_currency: string } | null;
}

/** Throws unless Tollbook agrees, so work never runs unasked. */
async function tell(path: string, body: object): Promise<Turn> {
  const response = await fetch(`${url}/api/v1/turns${path}`, {
    method: "POST",
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  const answer = (await response.json()) as Turn & { error: { message: string } };
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

async function paidTool<T>(turn: Turn, name: string, cost: string, run: () => Promise<T>): Promise<T> {
  const step = { id: randomUUID(), name };
  await tell(`/${turn.turn_id}/holds`, { ...step, cost });
  let span: object = { ...step, failed: true };
  try {
    const result = await run();
    span = { ...step, cost };
    return result;
  } finally {
    await tell(`/${turn.turn_id}/spans`, { spans: [span] });
  }
}

async function sendSms({ to, text }: { to: string; text: string }): Promise<string> {
  console.log(`SMS to ${to}: ${text}`); // A real one would call a paid API.
  return "sent";
}

async function answer(prompt: string, turn: Turn): Promise<string | null> {
  const headers = { "X-Tollbook-Turn": turn.turn_id, "X-Tollbook-Account": turn.account };
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "user", content: prompt }];
  for (;;) {
    const reply = await openai.chat.completions.create({ model, messages, tools: [SEND_SMS] }, { headers });
    const { message } = reply.choices[0];
    if (!message.tool_calls?.length) return message.content;
    messages.push(message);
    for (const call of message.tool_calls) {
      if (call.type !== "function") continue;
      const content = await paidTool(turn, "sms", SMS_COST, () => sendSms(JSON.parse(call.function.arguments)));
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
}

async function main(account: string, prompt: string): Promise<void> {
  const turn = await tell("", { account });
  let outcome = "failed";
  try {
    console.log(await answer(prompt, turn));
    outcome = "emitted";
  } finally {
    const { record } = await tell(`/${turn.turn_id}/end`, { outcome });
    if (record) console.log(`Charged ${record.price_charged} ${record.price_currency}`);
  }
}

main(process.argv[2], process.argv[3]).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
