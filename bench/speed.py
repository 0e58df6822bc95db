"""Stock perftest on softhca, beside UCX and the machine's floor: interleaved, medians of five.

usage: speed.py [WORD]       the rows of the table whose names hold the word; exits 1 on a miss
       speed.py --plot FILE  latency and bandwidth against size, as SVG
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

from pairs import Figures, floor, perftest, ucx

ROUNDS = 5
MIB = 2**20

Measure = Callable[[], Figures]


@dataclass(frozen=True)
class Row:
    name: str
    ours: Measure
    against: str
    theirs: Measure
    # A latency's ratio must be at most this, and a rate's at least.
    target: float
    size: int = 8


def large(program: str) -> Row:
    return Row(f"{program}, 1 MiB", partial(perftest, program, MIB, 3000), "UCX posix,cma tag_bw",
               partial(ucx, "tag_bw", MIB, 3000), 0.95, MIB)


def one_sided(program: str) -> Row:
    return Row(f"{program}, 8 B", partial(perftest, program, 8, 100_000),
               "a write to /proc/PID/mem", partial(floor, "proc_mem_8B"), 1.25)


ROWS = [
    Row("ib_send_lat, 8 B", partial(perftest, "ib_send_lat", 8, 500_000),
        "UCX posix,cma tag_lat", partial(ucx, "tag_lat", 8, 500_000), 1.2),
    Row("ib_send_lat, 4 KiB", partial(perftest, "ib_send_lat", 4096, 200_000),
        "UCX posix,cma tag_lat", partial(ucx, "tag_lat", 4096, 200_000), 1.2),
    Row("ib_send_bw, 8 B", partial(perftest, "ib_send_bw", 8, 4_000_000),
        "UCX posix,cma tag_bw", partial(ucx, "tag_bw", 8, 4_000_000), 0.8),
    large("ib_write_bw"),
    large("ib_read_bw"),
    large("ib_send_bw"),
    one_sided("ib_write_lat"),
    one_sided("ib_read_lat"),
    Row("ib_write_bw, 8 B, lists of 64", partial(perftest, "ib_write_bw", 8, 1_280_000, "-l", "64"),
        "the same, posted singly", partial(perftest, "ib_write_bw", 8, 320_000), 3),
    Row("ib_send_lat -e, 8 B", partial(perftest, "ib_send_lat", 8, 20_000, "-e"),
        "a futex wake", partial(floor, "futex_wake_one_way"), 1.5),
    Row("UDP: ib_send_lat, 8 B", partial(perftest, "ib_send_lat", 8, 30_000, udp=True),
        "UCX tcp tag_lat", partial(ucx, "tag_lat", 8, 30_000, "tcp"), 1.2),
    Row("UDP: ib_write_bw, 1 MiB", partial(perftest, "ib_write_bw", MIB, 1500, udp=True),
        "UCX tcp tag_bw", partial(ucx, "tag_bw", MIB, 1500, "tcp"), 0.5, MIB),
]


def medians(ours: Measure, theirs: Measure) -> tuple[float, float, bool]:
    """Ours, theirs, and whether they are latencies."""
    rounds = [(ours(), theirs()) for _ in range(ROUNDS)]
    is_latency = rounds[0][0].microseconds > 0
    first, second = (median(one.microseconds if is_latency else one.messages_each_second
                            for one in side) for side in zip(*rounds))
    return first, second, is_latency


def in_units(value: float, is_latency: bool, size: int) -> str:
    if is_latency:
        return f"{value:.2f} us"
    return f"{value * size / 1e9:.1f} GB/s" if size == MIB else f"{value / 1e6:.2f} M/s"


def print_table(word: str) -> bool:
    all_met = True
    print("| Work | softhca | Against | Its figure | Ratio | Target |\n|---|---|---|---|---|---|")
    for row in (row for row in ROWS if word in row.name):
        ours, theirs, is_latency = medians(row.ours, row.theirs)
        ratio = ours / theirs
        met = ratio <= row.target if is_latency else ratio >= row.target
        all_met &= met
        cells = [row.name, in_units(ours, is_latency, row.size), row.against,
                 in_units(theirs, is_latency, row.size), f"{ratio:.2f}",
                 f"at {'most' if is_latency else 'least'} {row.target}{'' if met else ': MISSED'}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    return all_met


PLOT = """
set terminal svg size 900,360 font "sans,12" background "white"
set multiplot layout 1,2
set logscale xy
set grid
set key top left
set xlabel "message size"
set xtics ("8 B" 8, "128 B" 128, "4 KiB" 4096, "64 KiB" 65536, "1 MiB" 1048576)
set xrange [8:1048576]
set style data linespoints
set ylabel "one-way latency (µs)"
plot $sizes using 1:2 pt 7 title "softhca, ib_send_lat" noenhanced, \
     $sizes using 1:3 pt 5 title "UCX posix,cma tag_lat" noenhanced
set ylabel "bandwidth (GB/s)"
set key bottom right
plot $sizes using 1:4 pt 7 title "softhca, ib_send_bw" noenhanced, \
     $sizes using 1:5 pt 5 title "UCX posix,cma tag_bw" noenhanced
unset multiplot
"""


def plot(path: str) -> None:
    lines = []
    for size in (8, 64, 512, 4096, 16384, 65536, 262144, MIB):
        count = 1_000_000_000 // (size + 2048)
        latencies = medians(partial(perftest, "ib_send_lat", size, count // 4),
                            partial(ucx, "tag_lat", size, count // 4))
        rates = medians(partial(perftest, "ib_send_bw", size, 2 * count),
                        partial(ucx, "tag_bw", size, 2 * count))
        lines.append(f"{size} {latencies[0]} {latencies[1]} "
                     f"{rates[0] * size / 1e9} {rates[1] * size / 1e9}")
        print(lines[-1], flush=True)
    with open(path, "w") as file:
        subprocess.run(["gnuplot"], input="\n".join(["$sizes << END", *lines, "END", PLOT]),
                       text=True, check=True, stdout=file)


if __name__ == "__main__":
    if len(sys.argv) == 3 and sys.argv[1] == "--plot":
        plot(sys.argv[2])
    elif len(sys.argv) <= 2:
        sys.exit(0 if print_table("".join(sys.argv[1:])) else 1)
    else:
        sys.exit(__doc__)
