"""What turnkeep does with the store. A service function is synchronous and takes a transaction first."""
