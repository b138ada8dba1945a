"""The test host for the asyncio Python client. README.md lists its commands and events."""

import asyncio
import inspect
import sys

from base_host import BaseHost, call_tool, write_message

from goal_sidecar import AsyncGoalSidecar


class AsyncioHost(BaseHost):
    new_event = asyncio.Event

    async def handle_callback(self, name, signal, **request):
        outcome = asyncio.Future()
        self.register_callback(outcome, name, request)

        async def watch_signal():
            await signal.wait()
            self.report_signal(outcome, signal)

        watcher = asyncio.create_task(watch_signal())
        try:
            return await outcome
        finally:
            watcher.cancel()

    def start_run(self, name, run, options):
        async def run_in_background():
            try:
                write_message(name, await run(self.handle_turn, **options))
            except Exception as error:
                write_message("raised", {"message": str(error)})

        self.running = asyncio.create_task(run_in_background())

    async def do_human_tool(self, args):
        return await call_tool(await self.get_human_tools(args), args)


async def main():
    host = AsyncioHost(AsyncGoalSidecar)
    await host.goals
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            response = host.execute_command(line)
            write_message("response", await response if inspect.isawaitable(response) else response)
        except Exception as error:
            write_message("response", {"rejected": repr(error)})


asyncio.run(main())
