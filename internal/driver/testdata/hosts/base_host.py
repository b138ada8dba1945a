"""Code shared by the two Python test hosts: conversion of wire names to snake case, and the common commands."""

import dataclasses
import errno
import json
import re
import sys
import threading

_output_lock = threading.Lock()


def write_message(name, value=None):
    with _output_lock:
        print(json.dumps([name, value], default=_to_wire_value), flush=True)


def _to_wire_value(value):
    members = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {re.sub(r"_(.)", lambda match: match[1].upper(), name): member for name, member in members.items()}


def to_snake_case(value):
    if not isinstance(value, dict):
        return value
    return {re.sub(r"[A-Z]", lambda match: "_" + match[0].lower(), name): to_snake_case(member) for name, member in value.items()}


def create_provider_error(args):
    error = RuntimeError(args["message"])
    error.status_code = args.get("status")
    error.headers = {"Retry-After": str(args["retryAfter"])} if "retryAfter" in args else {}
    if "code" in args:
        error.__cause__ = OSError(getattr(errno, args["code"]), args["code"])
    return error


def call_tool(bound_tools, args):
    return next(tool for tool in bound_tools.tools if tool.name == args["name"]).call(args["arguments"])


class BaseHost:
    """Each command is a method. Under asyncio, those that call the client return an awaitable."""

    def __init__(self, client_class):
        self.goals = client_class(binary=sys.argv[1], db=sys.argv[2])
        self.session = self.goals.session("scenario")
        # Holds a future for the outcome of each pending callback, oldest first.
        self.pending = []
        self.round = None
        self.cancelled = None

    def execute_command(self, line):
        name, args = json.loads(line)
        return getattr(self, "do_" + name.replace("-", "_"))(args)

    def register_callback(self, outcome, name, request):
        self.pending.append(outcome)
        write_message(name, request)

    def report_signal(self, outcome, signal):
        if not outcome.done():
            write_message("signal", {"reason": signal.reason})

    def handle_turn(self, current_round):
        self.round = current_round
        request = {"round": self.round.number, "attempt": self.round.attempt, "prompt": self.round.prompt, "goal": self.round.goal}
        return self.handle_callback("turn", self.round.signal, **request)

    def build_run_options(self, args):
        self.cancelled = self.new_event()
        options = {"cancel": self.cancelled}
        for name, value in to_snake_case(args).items():
            if name.endswith("_ms"):
                options[name.removesuffix("_ms")] = value / 1000
            else:
                options[name] = value
        if "verify" in options:
            options["verify"] = lambda goal, signal: self.handle_callback("verify", signal, goal=goal)
        if "before_round" in options:
            options["before_round"] = lambda goal, signal: self.handle_callback("before-round", signal, goal=goal)
        return options

    def do_run(self, args):
        self.start_run("ended", self.session.run, self.build_run_options(args))

    def do_serve(self, args):
        self.start_run(
            "served", self.session.serve, self.build_run_options(args) | {"on_result": lambda result, _: write_message("result", result)}
        )

    def do_cancel(self, _):
        self.cancelled.set()

    def do_return(self, args):
        self.pending.pop(0).set_result(to_snake_case(args))

    def do_throw(self, args):
        self.pending.pop(0).set_exception(create_provider_error(args))

    def do_charge(self, args):
        return self.round.charge(**to_snake_case(args))

    def do_report(self, args):
        return self.round.report(**to_snake_case(args))

    def do_tool(self, args):
        return call_tool(self.round, args)

    def get_human_tools(self, args):
        return self.session.human_tools(limits=to_snake_case(args.get("limits")), drive=args.get("drive"))

    def do_session_charge(self, args):
        return self.session.charge(**to_snake_case(args))

    def do_tell(self, args):
        return self.session.tell(args["text"])

    def do_driver(self, _):
        return self.session.driver()

    def do_mutate(self, args):
        return self.goals.call("goals.mutate", args)

    def do_sidecar(self, _):
        return self.goals.pid
