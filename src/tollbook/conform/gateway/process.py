"""A gateway that is a program: settings in its environment, prompts on its standard input."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile

from tollbook.errors import TollbookError


async def run_command(
    command: Sequence[str], settings: dict[str, str], prompts: list[str], end_of_input: asyncio.Event
) -> str:
    """Returns its last line on standard error. When cancelled, ends the program and all that it started."""
    with TemporaryFile() as errors:
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                env=os.environ | settings,
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=errors,
                process_group=0,
            )
        except OSError as error:
            raise TollbookError(f"Cannot run {command[0]!r}: {error.strerror}. Check the command.") from None
        typing = asyncio.create_task(_type(process.stdin, prompts, end_of_input))
        try:
            await process.wait()
        finally:
            typing.cancel()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        errors.seek(0)
        return errors.read().decode(errors="replace").strip().rpartition("\n")[2][-200:]


async def _type(stdin: asyncio.StreamWriter | None, prompts: list[str], end_of_input: asyncio.Event) -> None:
    if stdin:
        stdin.write("".join(f"{prompt}\n" for prompt in prompts).encode())
        await end_of_input.wait()
        stdin.close()
