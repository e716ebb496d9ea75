"""A worker to copy: put your own agents in place of the demo's, then run `python worker.py`.

It needs TURNKEEP_DATABASE_URL (prepared by `turnkeep migrate`), TURNKEEP_ROOT_KEY (from `turnkeep keys generate`)
and TEMPORAL_ADDRESS. To try it without any of them: `turnkeep dev worker:app`.
"""

from turnkeep import History
from turnkeep.demo.agents import sales, support
from turnkeep.worker import App

# Any Pydantic AI or openai-agents agent, under its own name.
app = App(agents=[support])

# This one may take over support's chats, and gets a summary of the turns that no longer fit.
app.add(sales, history=History(compact="summarize"), continue_from=["support"])

if __name__ == "__main__":
    app.run()
