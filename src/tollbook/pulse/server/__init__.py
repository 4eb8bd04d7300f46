"""The Pulse charging server: the gates and the state table of Pulse 3.5, on the core's money rules."""
