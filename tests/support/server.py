"""Real vLLM servers and commands in child processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
START_SECONDS = 900  # may include a download
# No connection is ever idle, or the pool could close one that another thread has just been given.
CLIENT = httpx.Client(
    timeout=600, headers={"Content-Type": "application/json", "Connection": "close"}
)


def cpu_environment(**extra):
    """Tests use the CPU on every machine, so that their answers are the same everywhere."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("VLLM_", "RESDEC_", "PYTHONDONTWRITEBYTECODE"))
    }
    return environment | {"CUDA_VISIBLE_DEVICES": "", "VLLM_NO_USAGE_STATS": "1"} | extra


def run_in(folder, *command, **environment):
    environment = cpu_environment(**environment)
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def output_of(folder, *command, **environment):
    done = run_in(folder, *command, **environment)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@dataclass
class Server:
    port: int
    pid: int
    log_path: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.log_path.read_text()

    def post(self, route, body):
        # Written here, because httpx refuses NaN and lone surrogates.
        return CLIENT.post(self.url + route, content=json.dumps(body))

    def ask(self, route, body):
        response = self.post(route, body)
        assert response.status_code == 200, response.text
        return response.json()

    def ask_at_once(self, route, bodies):
        with ThreadPoolExecutor(len(bodies)) as pool:
            return list(pool.map(lambda body: self.ask(route, body), bodies))

    @contextmanager
    def started_stream(self, route, body):
        """Enters once a token has arrived. Leaving drops the connection."""
        with CLIENT.stream("POST", self.url + route, json=body | {"stream": True}) as response:
            lines = response.iter_lines()
            assert "choices" in next(lines)
            yield

    @contextmanager
    def in_background(self, work, *args):
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(work, *args)
            yield future
        future.result()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(CLIENT.get(self.url + "/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def counting(self, name, **labels):
        """A function that says how much one of vLLM's counters has grown since now."""
        start = self.metric(name, **labels)
        return lambda: self.metric(name, **labels) - start

    def wait_until_idle(self):
        deadline = time.monotonic() + 60
        while self.metric("vllm:num_requests_running") + self.metric("vllm:num_requests_waiting"):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def is_healthy(self):
        with suppress(httpx.TransportError):
            return CLIENT.get(self.url + "/health").status_code == 200
        return False


@contextmanager
def running(program, arguments, folder, **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log_path = folder / "server.log"
    with log_path.open("w") as log:
        process = subprocess.Popen(
            [BIN / program, "serve", *map(str, arguments), "--port", str(port)],
            env=cpu_environment(**environment),
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    server = Server(port, process.pid, log_path)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not server.is_healthy():
            assert process.poll() is None, server.log[-8000:]
            assert time.monotonic() < deadline, server.log[-8000:]
            time.sleep(0.5)
        yield server
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
