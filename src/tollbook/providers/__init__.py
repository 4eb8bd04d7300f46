"""One module for each provider API, with no I/O: bound a request, rewrite its cap, read its usage."""
