"""What other services are told: notices of turns, and the webhooks that get them."""
