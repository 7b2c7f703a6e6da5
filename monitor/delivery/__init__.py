"""What the daemon sends to other services: incidents to a chat, and scores to where the traces are."""
