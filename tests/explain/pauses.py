#!/usr/bin/env python3
"""pauses.py FOLDER: writes captures with pauses, ECN marks and CNPs, and prints what each gives.

A line is "FILE FINDINGS". A finding is ID/PRIORITY/PORT/FLOWS, with the last byte of the port.
FOLDER/many/storms has more storms than findings are kept.
"""
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from reshape import ETHERNET, IPV4, Record, pcap
from stories import (CLIENT, CLIENT_QP, OTHER, PSN, SERVER, TIMEOUT, Capture, Packet, answer,
                     encode, exchange, later, request, retries)

SWITCH, CNP, ECN_CAPABLE, ECN_MARKED = 0x77, 0x81, 2, 3
Records = list[Record]


def mac(host: int) -> bytes:
    return b"\2" + host.to_bytes(5, "big")


def wire(capture: Capture, dscp: int = 26, pcp: int = 0, ecn: int = ECN_CAPABLE) -> Records:
    tag = struct.pack(">HH", 0x8100, pcp << 13 | 7) if pcp else b""
    return [Record(packet.microseconds * 1000, ETHERNET,
                   mac(packet.destination) + mac(packet.source) + tag + IPV4 +
                   bytes([0x45, dscp << 2 | ecn]) + encode(packet)[18:]) for packet in capture]


def pause(times: range, priority: int | None = 3, port: int = SERVER,
          quanta: int = 0xffff) -> Records:
    if priority is None:
        body = struct.pack(">HH", 1, quanta)
    else:
        body = struct.pack(">10H", 0x101, 1 << priority, *[quanta] * 8)
    frame = bytes.fromhex("0180c2000001") + mac(port) + b"\x88\x08" + body
    return [Record(time * 1000, ETHERNET, frame.ljust(60, b"\0")) for time in times]


def many_storms(count: int) -> Records:
    """Each port holds up one flow, which times out twice."""
    records = []
    for i in range(count):
        ends = {CLIENT: mac(CLIENT), SERVER: mac(0x1000 + i)}
        flow = [packet._replace(qpn=packet.qpn + i, psn=packet.psn + 999 * i)
                for packet in exchange(1) + [request(1000 + 9000 * n, PSN + 1) for n in range(3)]]
        records += [one._replace(data=ends[sent.destination] + ends[sent.source] + one.data[12:])
                    for sent, one in zip(flow, wire(flow))]
        records += pause(range(900, 20000, 3000), port=0x1000 + i)
    return records


def stories() -> Iterator[tuple[str, str, Records]]:
    storm, gone = range(900, 600000, 3000), "peer-gone///"
    stuck = exchange(3) + retries(PSN + 3)
    second = [packet._replace(qpn=packet.qpn + 1, psn=packet.psn + 999) for packet in stuck]
    yield "storm", "pause-storm/3/02/1", wire(stuck) + pause(storm)
    yield "two-flows", "pause-storm/3/02/2", wire(stuck + later(second, 5)) + pause(storm)
    yield "from-a-switch", "pause-storm/3/77/1", wire(stuck) + pause(storm, port=SWITCH)
    yield "whole-link", "pause-storm//02/1", wire(stuck) + pause(storm, None)
    yield "by-vlan", "pause-storm/5/02/1", wire(stuck, pcp=5) + pause(storm, 5) + pause(storm)
    yield "nothing-sent", "pause-storm/3/02/1", wire(exchange(3)) + pause(storm)
    yield "only-pauses", "pause-storm/3/02/0", pause(storm)
    yield "recovers", "pause-storm/3/02/1", pause(range(900, 2 * TIMEOUT, 3000)) + wire(
        exchange(3) + retries(PSN + 3, 3) + [answer(2 * TIMEOUT + 1020, PSN + 3, msn=4)])
    for name, port in ("host", SERVER), ("switch", SWITCH):
        crowd = [one for i in range(40000) for one in pause(range(i, i + 1), 3, 0x1000 + i, 100)]
        yield f"{name}-after-many-ports", f"pause-storm/3/{port:02x}/1", crowd + wire(
            later(stuck, 50000)) + pause(range(50900, 650000, 3000), port=port)
    yield "other-priority", gone, wire(stuck) + pause(storm, 4)
    yield "other-priority-healthy", "", wire(exchange(3)) + pause(storm, 4)
    others = [packet._replace(source=packet.source + OTHER, destination=packet.destination + OTHER)
              for packet in exchange(3)]
    yield "other-port", gone, wire(stuck) + wire(others, 0) + pause(storm, port=SERVER + OTHER)
    yield "gone-after-the-pause", gone, wire(stuck) + pause(range(900, 9000, 3000))
    brief = pause(storm) + pause(range(950, 600050, 3000), quanta=0)
    yield "ended-by-xon", gone, wire(stuck) + brief
    yield "few-quanta", gone, wire(stuck) + pause(storm, quanta=100)
    busy = [packet for i in range(300) for packet in (
        request(2000 * i, PSN + i), answer(2000 * i + 20, PSN + i, msn=i + 1))]
    yield "brief", "", wire(busy) + brief
    yield "run-out", "", wire(busy) + pause(storm)
    talk = exchange(9)
    marked = wire(talk[::2], ecn=ECN_MARKED) + wire(talk[1::2])
    cnps = wire([Packet(450, SERVER, CLIENT, CLIENT_QP, CNP, 0, bytes(16))], 48)
    yield "marks", "congestion/3/02/1", marked
    yield "cnps", "congestion/3/02/1", wire(talk) + cnps
    yield "marks-and-cnps", "congestion/3/02/1", marked + cnps


def main() -> None:
    for name, findings, records in stories():
        path = Path(sys.argv[1], name)
        path.write_bytes(pcap(sorted(records)))
        print(path, findings)
    Path(sys.argv[1], "many").mkdir(exist_ok=True)
    Path(sys.argv[1], "many/storms").write_bytes(pcap(sorted(many_storms(600))))


if __name__ == "__main__":
    main()
