"""How clients and workers reach turnkeep's workflows."""
