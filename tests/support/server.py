"""A chat-completions server on loopback that says what it is told to, and is as strict as the strictest provider."""

import json
import re
import sys
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROMPT_TOKENS = 10


def is_block(block):
    if block["type"] == "text":
        return bool(block["text"].strip())
    return re.fullmatch(r"data:image/(png|jpeg);base64,[\w+/]+=*", block["image_url"]["url"])


def text_of(content):
    return "".join(block.get("text", "<picture>") for block in content) if isinstance(content, list) else content or ""


def fault_in_prompt(messages):
    roles = "".join(
        "c" if message.get("tool_calls") else message["role"][0] for message in messages
    )  # system, user, assistant, call, tool
    if not re.fullmatch(r"s?u(au|(ct+)+au)*(ct+)*", roles):
        return f"roles out of order: {roles}"
    waiting = []
    for message in messages:
        if "name" in message:
            return "name is not allowed"
        if isinstance(message["content"], list):
            if message["role"] != "user" or not all(map(is_block, message["content"])):
                return "a malformed block, or a picture that isn't the user's"
        elif not (message.get("tool_calls") or (message["content"] or "").strip()):
            return "empty content"
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result without a call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "a call without a result"
        else:
            waiting = [call["id"] for call in message.get("tool_calls", [])]
    return "a call without a result" if waiting else None


def call(name, /, **arguments):
    return {"calls": [(name, json.dumps(arguments))]}


def error(status, message="scripted failure", headers=None, **fields):
    return {"status": status, "body": {"error": {"message": message, **fields}}, "headers": headers or {}}


class Gate(threading.Event):
    """Holds a streamed reply back before a word, until it is set."""

    def __init__(self, word):
        super().__init__()
        self.word = word


def gated(text, **more):
    """A reply that stops before its last word, and the function that lets it go on."""
    gate = Gate(text.split()[-1])
    return {"text": text, "gate": gate, **more}, gate.set


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.before()
        reply = self.server.reply_to(body, self.headers, self.path)
        time.sleep(reply.get("delay", 0))
        if reply.get("hang_up"):
            self.close_connection = True
        elif "status" in reply:
            self.send_json(reply["status"], reply["body"], reply.get("headers", {}))
        elif body.get("stream"):
            self.send_stream(body, reply)
        else:
            message = {"role": "assistant", "content": reply["text"]}
            whole = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            self.send_json(200, {**whole, "choices": [choice], "usage": usage_of(reply)}, {})

    def send_json(self, status, content, headers):
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def send_stream(self, body, reply):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in self.server.events(body, reply):
            if "gate" in reply and reply["gate"].word in event:
                self.wfile.flush()
                reply["gate"].wait(120)
            self.send_event(event)
            if reply.get("pause"):
                self.wfile.flush()
                time.sleep(reply["pause"])
        if ending := reply.get("then"):
            self.wfile.flush()
            self.close_connection = True
            if ending == "stall":
                self.server.closing.wait(30)
            elif ending == "garble":
                self.send_event("data: {not json")
            if ending == "cut":
                return
        self.wfile.write(b"0\r\n\r\n")

    def send_event(self, text):
        data = f"{text}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def usage_of(reply):
    written = len(reply.get("text", "").split()) + len(reply.get("calls", ()))
    return {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": written, "total_tokens": PROMPT_TOKENS + written}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


class Server(ThreadingHTTPServer):
    """A reply is text, a dict, or a function of the request. Past the script's end it is "reply N"."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.headers, self.paths = [], [], []
        self.script = deque()
        self.otherwise = lambda body: f"reply {self.count}"
        self.embedded, self.embed = [], lambda body: error(404, "model not found")
        self.before = lambda: None
        self.count, self.keeps_requests = 0, True
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def say(self, *replies):
        self.script.extend(replies)

    def config(self, model="m", **more):
        return {"model": model, "base_url": self.url, "api_key": "key", **more}

    def seen(self, index=-1):
        return "\n".join(text_of(message["content"]) for message in self.requests[index]["messages"])

    def offered(self, index=-1):
        return [tool["function"]["name"] for tool in self.requests[index].get("tools", ())]

    def refusal(self, body, headers, path):
        fault = self.keeps_requests and fault_in_prompt(body["messages"])
        return error(400, fault) if fault else None

    def reply_to(self, body, headers, path):
        if path.endswith("/embeddings"):
            self.embedded.append(body["input"])
            return self.embed(body)
        with self._lock:
            self.count += 1
            if self.keeps_requests:
                self.requests.append(body)
                self.headers.append(headers)
                self.paths.append(path)
            reply = self.refusal(body, headers, path) or (self.script.popleft() if self.script else self.otherwise)
            reply = reply(body) if callable(reply) else reply
            return {"number": self.count, **({"text": reply} if isinstance(reply, str) else reply)}

    def events(self, body, reply):
        head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        yield from (f"data: {json.dumps(head | chunk)}" for chunk in self.chunks(reply))
        if reply.get("then") == "error":
            yield f"data: {json.dumps({'error': {'message': 'upstream broke', 'code': 502}})}"
        elif "then" not in reply:
            yield "data: [DONE]"

    def chunks(self, reply):
        yield delta(role="assistant", content="")
        if "reasoning" in reply:
            yield delta(reasoning_content=reply["reasoning"])
        for piece in re.findall(r"\S+\s*|\s+", reply.get("text", "")):
            yield delta(content=piece)
        for index, (name, arguments) in enumerate(reply.get("calls", ())):
            start = {"id": f"call_{reply['number']}_{index}", "type": "function", "function": {"name": name}}
            yield delta(tool_calls=[{"index": index, **start}])
            for piece in (arguments[:3], arguments[3:]):
                yield delta(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        if "then" not in reply:
            yield delta(reply.get("finish", "tool_calls" if "calls" in reply else "stop"))
            yield {"choices": [], "usage": usage_of(reply)}

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()
