"""Tests that `pytest -n auto` can run side by side. Run it in the folder that holds ./failover."""

import json
import subprocess
from pathlib import Path


def run(folder: Path, *command: str) -> tuple[str, set[str]]:
    """Runs the command on a fabric of its own. Returns its output and the ids of its errors."""
    report = folder / "findings.jsonl"
    softhca = ["softhca", "run", "--private", "--node", "1,2,3", "--report", str(report), "--"]
    output = subprocess.check_output([*softhca, *command], text=True, timeout=60)
    findings = [json.loads(line) for line in report.read_text().splitlines()]
    return output, {finding["id"] for finding in findings if finding["severity"] == "error"}


def test_healthy(tmp_path: Path) -> None:
    assert run(tmp_path, "./failover") == ("the log is whole\n", set())


def test_cable_pulled(tmp_path: Path) -> None:
    output, errors = run(tmp_path, "./failover", "softhca", "port", "1", "down")
    assert "failed over" in output
    assert errors == {"link-down"}
