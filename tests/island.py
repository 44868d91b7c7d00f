"""A real Ray cluster, in a network namespace that has only loopback. Ray is never started outside one.

Each node is also a process namespace, so that killing it is like pulling a machine's plug.
"""

import fcntl
import os
import secrets
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

ADDRESS = "127.0.0.1:6379"
_STORE_BYTES = 80 << 20
_QUICK_DEATHS = '{"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}'
_SET_FLAGS, _UP = 0x8914, 1


class NoNamespace(Exception):
    pass


class Island(ExitStack):
    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self.home = Path(self.enter_context(TemporaryDirectory(prefix="ray")))  # its sockets' paths must be short
            (self.home / "ray_bootstrap_config.yaml").write_text("{}")  # or the head asks the cloud's metadata address
            self._token = secrets.token_hex()
            as_root = os.geteuid() == 0
            try:
                self._holder = self._start(["unshare", "--net", *([] if as_root else ["--map-root-user"])], "hold")
                self.inside = ["nsenter", f"--target={self._holder.pid}", "--net"]
                self.inside += [] if as_root else ["--user", "--preserve-credentials"]
                self._machine = [*self.inside, "unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
                subprocess.run([*self._machine, "true"], check=True)
            except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
                raise NoNamespace(f"Ray needs a network namespace of its own: {error}") from None
            undo.pop_all()
        return self

    @property
    def environment(self):
        return os.environ | {
            "HOME": str(self.home),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
            "HF_HUB_OFFLINE": "1",
            "RAY_TMPDIR": str(self.home),
            "RAY_ADDRESS": "",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self._token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # or the head reports that it reports nothing
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it aims a socket at a public address to learn its own
            "RAY_enable_worker_prestart": "0",
        }

    def start_head(self):
        """It does no work itself."""
        return self._start(self._machine, "head")

    def start_node(self, cpus=1, gpus=0, without=(), env=None):
        """This node finds an empty disk of its own at each folder of `without`."""
        return self._start(self._machine, "node", cpus, gpus, *without, env=env)

    def attempts_to_leave(self):
        """How many connections and packets the kernel has refused, as aimed at anything but loopback."""
        net = Path(f"/proc/{self._holder.pid}/net")
        names, values = (line.split() for line in (net / "snmp").read_text().splitlines()[:2])
        six = dict(map(str.split, (net / "snmp6").read_text().splitlines())) if (net / "snmp6").exists() else {}
        return int(values[names.index("OutNoRoutes")]) + int(six.get("Ip6OutNoRoutes", 0))

    def _start(self, wrapper, *arguments, env=None):
        command = [*wrapper, sys.executable, __file__, *map(str, arguments)]
        pipe, env = subprocess.PIPE, self.environment | (env or {})
        process = self.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env))
        self.callback(process.kill)
        if b"up\n" not in process.stdout:
            raise RuntimeError(f"{arguments[0]} did not start")
        return process


def _hold():
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _head():
    options = ["--node-ip-address=127.0.0.1", "--include-dashboard=false", "--disable-usage-stats", "--num-cpus=0"]
    options += ["--num-gpus=0", f"--object-store-memory={_STORE_BYTES}", f"--system-config={_QUICK_DEATHS}"]
    subprocess.run([sys.executable, "-m", "ray.scripts.scripts", "start", "--head", *options], check=True)


def _node(cpus, gpus, *without):
    """What `ray start --address` does, which refuses to run when it may not look for its own address."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    for folder in without:
        subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    sizes = {"num_cpus": int(cpus), "num_gpus": int(gpus), "object_store_memory": _STORE_BYTES}
    ports = {"node_manager_port": 0, "object_manager_port": 0, "min_worker_port": 0, "max_worker_port": 0}
    parameters = RayParams(gcs_address=ADDRESS, node_ip_address="127.0.0.1", **sizes, **ports)
    return Node(parameters, shutdown_at_exit=False, spawn_reaper=False)


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit("this namespace has more than loopback")
    running = {"hold": _hold, "head": _head, "node": _node}[sys.argv[1]](*sys.argv[2:])
    print("up", flush=True)
    sys.stdin.read()  # which ends when the tests do, however they end
