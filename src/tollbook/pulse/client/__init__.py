"""A Pulse client. `machine` decides, with no I/O; `aio` carries its requests; `sync` blocks on `aio`."""

from tollbook.pulse.client.aio import AsyncAction as AsyncAction
from tollbook.pulse.client.aio import AsyncCall as AsyncCall
from tollbook.pulse.client.aio import AsyncClient as AsyncClient
from tollbook.pulse.client.errors import NoRoom as NoRoom
from tollbook.pulse.client.errors import PulseError as PulseError
from tollbook.pulse.client.errors import Refused as Refused
from tollbook.pulse.client.errors import Rejected as Rejected
from tollbook.pulse.client.errors import Stopped as Stopped
from tollbook.pulse.client.errors import Unavailable as Unavailable
from tollbook.pulse.client.exchange import Timing as Timing
from tollbook.pulse.client.sync import Action as Action
from tollbook.pulse.client.sync import Call as Call
from tollbook.pulse.client.sync import Client as Client
