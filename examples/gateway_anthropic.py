"""Anthropic's client, through the gateway. Set HAFIZA_URL and HAFIZA_KEY."""

import os

from anthropic import Anthropic

# This client adds /v1 itself.
client = Anthropic(base_url=os.environ["HAFIZA_URL"], api_key=os.environ["HAFIZA_KEY"])

# In a session, send only the new message.
for question in ("My name is Sara.", "What is my name?"):
    reply = client.messages.create(
        model="claude-haiku-4-5",
        max_tokens=500,
        messages=[{"role": "user", "content": question}],
        extra_headers={"X-Hafiza-Session": "example"},
    )
    print(reply.content[-1].text)
