"""What model providers send, refuse and charge, whichever SDK speaks to them."""
