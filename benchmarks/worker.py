"""A worker as users deploy it, with the benchmarks' agents."""

import os

from pydantic_ai import Agent, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks import work
from turnkeep.worker import App


def bench_app(**options):
    careful = Agent(work.model(), name="careful", tools=[Tool(work.lookup, requires_approval=True)])
    app = App([Agent(work.model(), name="bench", tools=[work.lookup]), careful], **options)
    app.add(Agent(work.model(), name="shop"), allow=["guest"])
    return app


if __name__ == "__main__":
    app = bench_app(worker_options={"max_cached_workflows": 0} if os.environ.get("BENCH_UNCACHED") else {})
    if url := os.environ.get("BENCH_PROVIDER"):
        app.add(
            Agent(OpenAIChatModel("endless", provider=OpenAIProvider(base_url=url, api_key="none"))), name="endless"
        )
    app.run()
