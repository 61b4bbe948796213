"""`innerpond serve` as its own process, as a user runs it."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import openai
import psutil
import yaml

from tests.fetch_models import TINY
from tests.harness import PROGRAM, free_port

# With more than one thread, llama.cpp is many times slower under strace or beside other work.
TINY_ENGINE = {"engine": "llamacpp", "model": TINY, "tier": "small", "threads": 1}


def can_trace():
    return shutil.which("strace") and subprocess.run(["strace", "-o", os.devnull, "true"]).returncode == 0


class Server:
    def __init__(self, folder, config, env, trace, flags):
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        # Ray puts the working folder first on its workers' path.
        (folder / "router.py").write_text("raise RuntimeError('the user has a router.py too')")
        self.log, self.trace = folder / "serve.log", folder / "trace.log"
        port = free_port()
        command = [PROGRAM, "serve", "--config", "config.yaml", "--port", str(port), *flags]
        if trace:
            command = [
                "strace",
                "-f",
                "--seccomp-bpf",
                "-e",
                "trace=connect",
                "-o",
                self.trace,
                *command,
            ]
        env = {**os.environ, "INNERPOND_HOME": str(folder), "HF_HUB_OFFLINE": "1", **env}
        env.pop("INNERPOND_API_KEY", None)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True
            )
        self.url = f"http://127.0.0.1:{port}"
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0, timeout=900)

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def interrupt(self):
        """Presses Ctrl-C, and returns the processes that outlive the server."""
        family = self.family()
        os.killpg(self.process.pid, signal.SIGINT)
        self.process.wait(90)
        return [child for child in family if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]


@contextmanager
def serving(folder, config, env=(), trace=False, flags=()):
    server = Server(folder, config, dict(env), trace, flags)
    try:
        while "is serving" not in server.log.read_text():
            assert server.process.poll() is None, server.log.read_text()
            time.sleep(0.2)
        yield server
    finally:
        if server.process.poll() is None:
            for child in server.interrupt():
                with suppress(psutil.Error):
                    child.kill()
