"""A goal loop on Pydantic AI. It needs OPENAI_API_KEY, and a file notes/plan.txt to read."""

import asyncio
from pathlib import Path

from pydantic_ai import Agent

from goal_sidecar import AsyncGoalSidecar
from goal_sidecar.pydantic_ai import AgentTurn


def read_file(name: str) -> str:
    """Reads a file in the notes directory."""
    return Path("notes", Path(name).name).read_text()


agent = Agent("openai:gpt-5", tools=[read_file])


async def main() -> None:
    async with AsyncGoalSidecar(db="goals.db") as goals:
        session = goals.session("chat-1")
        await session.create("Find the release date in notes/plan.txt", budget={"tokens": 50_000})
        result = await session.run(AgentTurn(agent))
        print(result.reason)  # complete


asyncio.run(main())
