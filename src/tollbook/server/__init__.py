"""The running service: its listeners, its upkeep and its shutdown."""
