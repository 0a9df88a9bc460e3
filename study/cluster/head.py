"""The head of a cluster, over SSH."""

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import yaml

from study.base.console import Unreachable
from study.base.ports import HOST, listening
from study.base.source import ROOT
from trainables.errors import BadInput

ACTIVATE = ". ~/robust-study/activate"
# Host keys are treated as `ray up` treats them, since cloud addresses are reused.
OPTIONS = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"]
OPTIONS += ["BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=15", "ExitOnForwardFailure=yes"]


class Head:
    def __init__(self, file: str) -> None:
        if not all(map(find_spec, ("aiohttp_cors", "opencensus", "boto3"))):
            # The project's own name would send pip to an index that it is not on.
            if (ROOT / "pyproject.toml").exists():
                project = [f"{ROOT}[cluster]"]
            else:
                project = [f"ray[default]=={version('ray')}", "boto3"]
            raise BadInput(
                f"--cluster needs more packages: {shlex.join([sys.executable, '-m', 'pip', 'install', *project])}"
            )
        try:
            config = yaml.safe_load(Path(file).expanduser().read_bytes())
            self.name, provider, auth = str(config["cluster_name"]), config["provider"], config["auth"]
            local, user = provider["type"] == "local" and "head_ip" in provider, auth["ssh_user"]
        except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
            raise BadInput(f"cannot read {file} as a cluster file ({type(error).__name__}: {error})") from error
        if "FILL-IN" in str(config):
            raise BadInput(f"{file} still says FILL-IN; edit it, and run ray up {file}")
        self.file = file
        if local:
            address = provider.get("external_head_ip", provider["head_ip"])
        else:
            address, auth = self._ask_cloud(config)
        self.login = f"{user}@{address}"
        options = list(OPTIONS)
        if "ssh_proxy_command" in auth:
            options.append(f"ProxyCommand={auth['ssh_proxy_command']}")
        self.ssh = ["ssh", *(word for option in options for word in ("-o", option))]
        if "ssh_private_key" in auth:
            self.ssh += ["-i", str(Path(auth["ssh_private_key"]).expanduser())]

    def _ask_cloud(self, config: dict) -> tuple[str, dict]:
        from ray.autoscaler import sdk

        try:
            with redirect_stdout(sys.stderr):
                return sdk.get_head_node_ip(config), sdk.bootstrap_config(config)["auth"]
        except Exception as error:
            raise Unreachable(f"cannot find the head ({error}); has `ray up {self.file}` run?") from error

    def run(self, command: str) -> str:
        return self._checked([*self.ssh, "-n", self.login, f"{ACTIVATE} && {command}"])

    def upload(self, local: Path, folder: str) -> str:
        """Put a file or folder, with what its links point to, into `folder` below the home. Returns its path there."""
        there = self.run(f"mkdir -p {shlex.quote(folder)} && cd {shlex.quote(folder)} && pwd").splitlines()[-1]
        self._rsync("--copy-links", "--delete", str(local), f"{self.login}:{there}/")
        return f"{there}/{local.name}"

    def download(self, folder: str, local: Path) -> None:
        self._rsync(f"{self.login}:{folder}/", f"{local}/")

    @contextmanager
    def tunnel(self, port: int, there: int) -> Iterator[subprocess.Popen]:
        """Forward `port` on our loopback to `there` on the head's. It closes with this process, however that ends."""
        command = [*self.ssh, "-L", f"{HOST}:{port}:{HOST}:{there}", self.login, "cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.run("true")  # says why, where the head cannot be reached
        with subprocess.Popen(command, **pipes, start_new_session=True) as ssh:  # type: ignore[call-overload]
            try:
                while not listening(port):
                    if ssh.poll() is not None:
                        raise Unreachable(f"cannot forward port {there} of {self.login}")
                    time.sleep(0.05)
                yield ssh
            finally:
                ssh.terminate()

    def _rsync(self, *words: str) -> None:
        self._checked(["rsync", "--recursive", "--times", "--protect-args", "--rsh", shlex.join(self.ssh), *words])

    def _checked(self, command: list[str]) -> str:
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout
        except FileNotFoundError as error:
            raise BadInput(f"--cluster needs {command[0]}, which is not installed") from error
        except subprocess.CalledProcessError as error:
            said = " ".join(error.stderr.strip().splitlines()[-2:])
            raise Unreachable(f"{command[0]} to {self.login} failed ({said}); has `ray up {self.file}` run?") from error
