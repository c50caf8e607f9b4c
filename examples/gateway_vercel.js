// The Vercel AI SDK, through the gateway in two protocols. Set HAFIZA_URL and HAFIZA_KEY.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, isStepCount, streamText, tool } from "ai";
import { z } from "zod";

const settings = { baseURL: `${process.env.HAFIZA_URL}/v1`, apiKey: process.env.HAFIZA_KEY };
const models = {
  responses: createOpenAI(settings)("gpt-5-mini"),
  anthropic: createAnthropic(settings)("claude-haiku-4-5"),
};
const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: async () => "45 degrees" });

for (const [name, model] of Object.entries(models)) {
  // The cache needs nothing but the base URL. A hit can be streamed too.
  const prompt = "How do I reset my password?";
  console.log((await generateText({ model, prompt })).text);
  const again = streamText({ model, prompt });
  console.log(await again.text, (await again.response).headers["x-hafiza-cache"]);

  // A session gets each message once, though the client sends its whole history.
  const headers = { "X-Hafiza-Session": name };
  const messages = [];
  for (const content of ["Is it hot in Dubai?", "Is that usual?"]) {
    messages.push({ role: "user", content });
    const result = streamText({ model, messages, headers, tools: { weather }, stopWhen: isStepCount(3) });
    console.log(await result.text);
    messages.push(...(await result.responseMessages));
  }
}
