"""`stop` and `drain`, and what Pulse keeps beside the records."""

from tollbook.cli.common import new_app

app = new_app()
