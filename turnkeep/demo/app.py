"""The demo's agents as a worker."""

from turnkeep.demo.agents import sales, support
from turnkeep.worker import App

app = App()
app.add(support, description="Looks up orders, and refunds them once an operator approves.")
app.add(sales, description="Advises buyers, and gives discounts once an operator approves.", continue_from=["support"])
