"""The test host for the blocking Python client. README.md lists its commands and events."""

import sys
import threading
from concurrent.futures import Future

from base_host import BaseHost, call_tool, write_message

from goal_sidecar import GoalSidecar


class SyncHost(BaseHost):
    new_event = threading.Event

    def handle_callback(self, name, signal, **request):
        outcome = Future()
        self.register_callback(outcome, name, request)

        def watch_signal():
            signal.wait()
            self.report_signal(outcome, signal)

        threading.Thread(target=watch_signal, daemon=True).start()
        return outcome.result()

    def start_run(self, name, run, options):
        def run_in_background():
            try:
                write_message(name, run(self.handle_turn, **options))
            except Exception as error:
                write_message("raised", {"message": str(error)})

        threading.Thread(target=run_in_background, daemon=True).start()

    def do_human_tool(self, args):
        return call_tool(self.get_human_tools(args), args)


host = SyncHost(GoalSidecar)
for line in sys.stdin:
    try:
        write_message("response", host.execute_command(line))
    except Exception as error:
        write_message("response", {"rejected": repr(error)})
