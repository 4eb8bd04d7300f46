"""The turn API, for the operator's own back end."""
