"""Runs one server and one client, each pinned to a core, and reads the client's figures."""

import os
import random
import subprocess
import time
from dataclasses import dataclass

DEADLINE_SECONDS = 120
# Below the ports that the kernel hands to outgoing connections.
PORTS = range(10000, 30000)
UDP_ADDRESSES = ("127.0.0.2", "127.0.0.3")


@dataclass(frozen=True)
class Figures:
    microseconds: float = 0
    messages_each_second: float = 0


def tcp_states(port: int) -> set[str]:
    """From the kernel's table: a probe would use up the server's one accept."""
    rows: list[list[str]] = []
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table) as file:
            rows += [line.split() for line in file]
    return {row[3] for row in rows if row[1].endswith(f":{port:04X}")}


def run_pair(server: list[str], client: list[str]) -> str:
    port = next(port for port in random.sample(PORTS, 100) if not tcp_states(port))
    cores = [["taskset", "-c", str(core)] for core in sorted(os.sched_getaffinity(0))]
    deadline = time.monotonic() + DEADLINE_SECONDS
    with subprocess.Popen([*cores[0], *server, "-p", str(port)],
                          stdout=subprocess.DEVNULL) as listener:
        try:
            while "0A" not in tcp_states(port):
                if listener.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start: {' '.join(server)}")
                time.sleep(0.005)
            output = subprocess.run([*cores[1], *client, "-p", str(port), "127.0.0.1"],
                                    check=True, text=True, stdout=subprocess.PIPE,
                                    timeout=DEADLINE_SECONDS).stdout
            listener.wait(DEADLINE_SECONDS)
            return output
        finally:
            listener.terminate()


def last_numbers(output: str) -> list[float]:
    rows = [line.replace(",", " ").split() for line in output.splitlines()]
    return [float(word) for word in [row for row in rows if row and row[0].isdigit()][-1]]


def perftest(program: str, size: int, count: int, *options: str, udp: bool = False) -> Figures:
    fabric = f"bench-{os.getpid()}"
    is_latency = program.endswith("_lat")
    test = [program, "-F", "-s", str(size), "-n", str(count), *options]
    test += [] if is_latency else ["--noPeak"]
    test += ["-x", "1"] if udp else []
    places = [["--private", "--net", address] if udp else ["--fabric", fabric, "--node", str(node)]
              for node, address in enumerate(UDP_ADDRESSES, 1)]
    server, client = ([os.environ["SOFTHCA"], "run", "--strict", *place, "--", *test]
                      for place in places)
    numbers = last_numbers(run_pair(server, client))
    if is_latency:
        return Figures(microseconds=numbers[5])
    # The bandwidth has more digits than the rate when messages are large.
    rate = numbers[3] * 2**20 / size if size > 1024 else numbers[4] * 1e6
    return Figures(messages_each_second=rate)


def ucx(test: str, size: int, count: int, transports: str = "posix,cma") -> Figures:
    command = ["env", f"UCX_TLS={transports}", "UCX_NET_DEVICES=lo", "UCX_WARN_UNUSED_ENV_VARS=n",
               "ucx_perftest", "-t", test, "-s", str(size), "-n", str(count),
               "-w", str(count // 10), "-f", "-v"]
    numbers = last_numbers(run_pair(command, command))
    return Figures(microseconds=numbers[3], messages_each_second=numbers[7])


def floor(name: str) -> Figures:
    program = os.path.join(os.environ["SOFTHCA_BUILD"], "bench", "limits")
    output = subprocess.run([program, name], check=True, text=True, stdout=subprocess.PIPE).stdout
    return Figures(microseconds=next(float(line.split()[1]) for line in output.splitlines()
                                     if line.startswith(name)))
