"""The demo's agents as a worker."""

from turnkeep.demo.agents import sales, support
from turnkeep.worker import App

app = App(agents=[support])
app.add(sales, continue_from=["support"])
