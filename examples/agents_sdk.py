"""An agent of the OpenAI Agents SDK that remembers, within a token budget. Needs OPENAI_API_KEY."""

import asyncio

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI

import hafiza
from hafiza.integrations.agents import HafizaSession


@function_tool
def order_status(number: int) -> str:
    """Look up an order."""
    return f"Order {number} left the warehouse this morning."


async def main() -> None:
    # Memory's own model writes the summaries.
    async with hafiza.AsyncMemory("hafiza.db", model="gpt-4o-mini") as memory, AsyncOpenAI() as client:
        agent = Agent("Support", tools=[order_status])
        session = HafizaSession(memory, "orders", user="u-17")
        config = RunConfig(model=session.model(OpenAIChatCompletionsModel("gpt-4o-mini", client)))
        for question in ("Where is order 1042?", "Which order did I ask about?"):
            result = await Runner.run(agent, question, session=session, run_config=config)
            print(result.final_output)


asyncio.run(main())
