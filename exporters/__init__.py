"""Plain data in, outside formats out. Nothing here imports from the agent."""
