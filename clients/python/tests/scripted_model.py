"""A loopback fake of OpenAI's Chat Completions and Responses APIs. It replies from a script and counts billed calls."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 900, 10
NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


def text_step(text):
    return {"text": text}


def tool_call_step(name, /, **arguments):
    return {"tool": name, "arguments": arguments}


def claim_step():
    """Omits unused arguments, as models do outside strict mode."""
    return tool_call_step("update_goal", action="complete", note="I ran the tests")


def error_step(status):
    return {"status": status}


def disconnect_step(clean_close=False):
    """Truncates a reply. With `clean_close` the HTTP response is still well formed, as after a proxy timeout."""
    return {"text": "Half a", "on_interrupt": lambda: None, "clean_close": clean_close}


def stall_step(on_stall):
    """Starts a reply, calls `on_stall`, and sends nothing more until the client disconnects."""
    return {"text": "Half a", "on_interrupt": on_stall, "stall": True}


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, steps=()):
        super().__init__(("127.0.0.1", 0), Handler)
        self.steps = iter(steps)
        self.requests = []
        self.billed_calls = 0
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "scripted", "NO_PROXY": "127.0.0.1", **NO_TELEMETRY}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def find_calls_without_result(request):
    calls, results = set(), set()
    for item in request.get("messages") or request["input"]:
        calls |= {tool_call["id"] for tool_call in item.get("tool_calls") or []}
        results.add(item.get("tool_call_id"))
        (calls if item.get("type") == "function_call" else results).add(item.get("call_id"))
    return calls - results


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        request = json.loads(body)
        self.server.requests.append(body)
        step = error_step(400) if find_calls_without_result(request) else next(self.server.steps, error_step(400))
        if "status" in step:
            return self.send_json(step["status"], {"error": {"message": "Scripted error."}})
        send_reply = self.send_response_object if self.path.endswith("/responses") else self.send_chat_completion
        send_reply(step, request, f"id{len(self.server.requests)}")

    def send_chat_completion(self, step, request, id):
        message = {"role": "assistant", "content": step.get("text")}
        if "tool" in step:
            function = {"name": step["tool"], "arguments": json.dumps(step["arguments"])}
            message["tool_calls"] = [{"index": 0, "id": f"call_{id}", "type": "function", "function": function}]
        usage = {
            "prompt_tokens": INPUT_TOKENS + CACHED_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
        }
        usage["prompt_tokens_details"] = {"cached_tokens": CACHED_TOKENS}
        common_fields = {"id": id, "created": 1, "model": "scripted", "object": "chat.completion.chunk"}
        final_choice = {"index": 0, "finish_reason": "tool_calls" if "tool" in step else "stop"}
        self.server.billed_calls += 1
        if not request.get("stream"):
            return self.send_json(
                200, {**common_fields, "object": "chat.completion", "choices": [{**final_choice, "message": message}], "usage": usage}
            )
        # The usage is sent first, as some providers do, so an interrupted stream has a cost.
        first_event = {**common_fields, "choices": [{"index": 0, "delta": message}], "usage": usage}
        self.send_stream(step, first_event, {**common_fields, "choices": [{**final_choice, "delta": {}}]})

    def send_response_object(self, step, request, id):
        if "tool" in step:
            item = {"type": "function_call", "call_id": f"call_{id}", "name": step["tool"], "arguments": json.dumps(step["arguments"])}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step["text"], "annotations": []}]}
        usage = {
            "input_tokens": INPUT_TOKENS + CACHED_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
        }
        usage["input_tokens_details"] = {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        common_fields = {"id": id, "created_at": 1, "model": "scripted", "object": "response", "output": []}
        completed_response = {**common_fields, "status": "completed", "output": [{**item, "id": id, "status": "completed"}], "usage": usage}
        # This API reports usage only at the end, so an interrupted stream is not billed.
        self.server.billed_calls += "on_interrupt" not in step
        if not request.get("stream"):
            return self.send_json(200, completed_response)
        first_event = {"type": "response.created", "response": common_fields}
        remaining_events = [
            {"type": "response.output_item.added", "output_index": 0, "item": {**completed_response["output"][0], "content": []}}
        ]
        if "text" in step:
            remaining_events.append(
                {"type": "response.output_text.delta", "item_id": id, "output_index": 0, "content_index": 0, "delta": step["text"]}
            )
        self.send_stream(step, first_event, *remaining_events, {"type": "response.completed", "response": completed_response})

    def send_json(self, status, value):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def send_stream(self, step, first_event, *remaining_events):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.send_chunk(f"data: {json.dumps(first_event)}\n\n")
        if "on_interrupt" in step:
            self.close_connection = True
            step["on_interrupt"]()
            if "stall" in step:
                self.rfile.read(1)
            if step.get("clean_close"):
                self.send_chunk("")
            return
        self.send_chunk("".join(f"data: {json.dumps(event)}\n\n" for event in remaining_events) + "data: [DONE]\n\n")
        self.send_chunk("")

    def send_chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())
