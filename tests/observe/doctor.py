#!/usr/bin/env python3
"""Runs the programs of tests/findings under `observe`, with softhca as the provider.

The fabric's doctor knows the right answer. For each process, the journals must give the ids that
the doctor gave, but for what unseen.py lists, and no alarm that the doctor did not raise.
usage: doctor.py short|full|PROGRAM[/LINK]...
"""
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from unseen import UNPROVEN, UNSEEN, is_unproven, is_unseen

SOFTHCA = os.environ["SOFTHCA"]
PROGRAMS = Path(os.environ["SOFTHCA_BUILD"]) / "tests/bin"
ROOT = Path(__file__).resolve().parents[2]
SHORT = ["send_queue", "rejections", "healthy", "requests/roce", "windows"]
DEADLINE_SECONDS = 120
Finding = dict[str, Any]


def read(path: Path) -> list[Finding]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def processes(finding: Finding) -> set[int]:
    return {end["pid"] for end in finding["ends"] if "pid" in end}


def about_the_same(finding: Finding, others: list[Finding]) -> list[Finding]:
    return [other for other in others
            if not processes(finding) or processes(finding) & processes(other)]


def ids(finding: Finding) -> set[str]:
    return {finding["id"], *(value for name, value in finding["evidence"].items()
                             if name.startswith("suspect_"))}


def sites(finding: Finding) -> set[str]:
    return {end["site"] for end in finding["ends"] if end.get("site")}


def is_counted(finding: Finding, observed: list[Finding], spare: list[int]) -> bool:
    """One mistake in several processes is one finding, which names one and counts the rest."""
    for i, other in enumerate(observed):
        if spare[i] and other["id"] == finding["id"] and sites(other) & sites(finding):
            spare[i] -= 1
            return True
    return False


def is_suspected(finding: Finding, observed: list[Finding]) -> bool:
    """By a finding about its process, or by one that counts several processes at its sites."""
    near = about_the_same(finding, observed) + [
        other for other in observed if other["count"] > 1 and sites(other) & sites(finding)]
    return is_unproven(finding["id"], finding["message"]) and any(
        finding["id"] in ids(other) - {other["id"]} for other in near)


def is_excused(finding: Finding) -> bool:
    return is_unseen(finding["id"], f"{finding['severity']}: {finding['message']}")


def compare(known: list[Finding], observed: list[Finding]) -> tuple[int, list[str]]:
    """Returns how many of the doctor's findings were matched, and what is wrong."""
    matched = 0
    wrongs = []
    spare = [other["count"] - 1 for other in observed]
    # What may be missing must not use up a count that belongs to another finding.
    for finding in sorted(known, key=is_excused):
        told = {other["id"] for other in about_the_same(finding, observed)}
        if finding["id"] in told or is_counted(finding, observed, spare):
            matched += 1
        elif is_suspected(finding, observed):
            continue
        elif not is_excused(finding):
            wrongs.append(f"lacks {finding['id']}, and has {sorted(told)}: {finding['message']}")
    for finding in observed:
        true = {other["id"] for other in about_the_same(finding, known)}
        if finding["severity"] != "note" and not ids(finding) & true:
            wrongs.append(f"raises {finding['id']}, not {sorted(true)}: {finding['message']}")
    return matched, wrongs


def check(case: str) -> bool:
    name, _, link = case.partition("/")
    link = link or "ib"
    with tempfile.TemporaryDirectory(prefix="softhca-test.") as folder:
        known, observed = Path(folder, "known"), Path(folder, "observed")
        run = subprocess.run(
            ["timeout", "-k", "5", str(DEADLINE_SECONDS), SOFTHCA, "run", "-q", "--private",
             "--node", "1,2", "--link", link, "--report", str(known), "--",
             SOFTHCA, "observe", "-q", "--report", str(observed), "--",
             str(PROGRAMS / f"findings_{name}")],
            env={**os.environ, "SOFTHCA_TEST_LINK": link, "SOFTHCA_TEST_MODE": "direct",
                 "SOFTHCA_TEST_REPORT": str(known),
                 "SOFTHCA_TEST_OBSERVED_REPORT": str(observed)},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        matched, wrongs = compare(read(known), read(observed))
        total = len(read(known))
    if run.returncode:
        wrongs.append(f"exited {run.returncode}:\n" + "\n".join(
            line for line in run.stdout.splitlines() if not line.startswith(("[ RUN", "[   "))))
    print("\n".join([*(f"FAIL: {case} {wrong}" for wrong in wrongs),
                     f"{case}: {matched} of the doctor's {total} findings"]), flush=True)
    return not wrongs


def check_the_manual() -> bool:
    manual = (ROOT / "docs/observe.md").read_text()
    missing = sorted({id for id, _, _ in UNSEEN + UNPROVEN if f"`{id}`" not in manual})
    if missing:
        print(f"FAIL: docs/observe.md does not list {missing}")
    return not missing


def main() -> int:
    cases = sys.argv[1:]
    if cases == ["short"]:
        cases = SHORT
    elif cases == ["full"]:
        if os.environ.get("SOFTHCA_TEST_FULL") != "1":
            print("SKIP: it takes minutes; SOFTHCA_TEST_FULL=1 runs it")
            return 77
        cases = [f"{path.stem.removeprefix('test_')}/{link}" for link in ("ib", "roce")
                 for path in sorted((ROOT / "tests/findings").glob("test_*.c"))]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(check, cases))
    return 0 if results and all(results) and check_the_manual() else 1


if __name__ == "__main__":
    sys.exit(main())
