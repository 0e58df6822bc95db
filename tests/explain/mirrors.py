#!/usr/bin/env python3
"""mirrors.py FOLDER: writes captures with the faults of mirror ports, and prints what each gives.

A line is "NAME STATUS REGEX", for the files NAME.* and their explanation on one line.
"""
import gzip
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import streams
from pauses import Records, pause, wire
from reshape import COOKED_V2, ETHERNET, IPV4, Record, carry, pcap
from stories import (PSN, RNR, SEQUENCE, Capture, answer, exchange, later, request, retries)
from wrap import erspan_ii, ethernet, ipv4, ipv6, udp, vxlan

Stories = Iterator[tuple[str, int, str, bytes]]
Change = Callable[[bytes], bytes]
HEALTHY = "no error or warning in these packets $"
UNREAD = "left unread .unknown encapsulation"
MILLISECOND = 10**6


def each(records: Records, change: Change, delay: int = 0) -> Records:
    return [Record(one.time + delay, one.link, change(one.data)) for one in records]


def routed(frame: bytes) -> bytes:
    return frame[:22] + bytes([frame[22] - 1]) + frame[23:]


def mirrored_by(switch: int) -> Change:
    def change(frame: bytes) -> bytes:
        outer = ipv4(47, erspan_ii(frame))
        return outer[:29] + bytes([switch]) + outer[30:]
    return change


def on_interface(index: int, records: Records) -> Records:
    return [Record(time, COOKED_V2, data[12:14] + struct.pack(">2xIHxB8x", index, 1, 6) + data[14:])
            for time, _, data in records]


def in_batches(*interfaces: Records) -> bytes:
    """A pcapng whose interfaces take turns, as dumpcap's do: it is not in the order of time."""
    def block(kind: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    parts = [block(0x0a0d0d0a, struct.pack("<IHHq", 0x1a2b3c4d, 1, 0, -1))]
    parts += [block(1, struct.pack("<H2xI", ETHERNET, 0))] * len(interfaces)
    turns = sorted(((one.time + (index + 1) * 70 * MILLISECOND) // (250 * MILLISECOND), index, one)
                   for index, records in enumerate(interfaces) for one in records)
    for _, index, (time, _, data) in turns:
        head = struct.pack("<5I", index, *divmod(time // 1000, 2**32), len(data), len(data))
        parts.append(block(6, head + data))
    return b"".join(parts)


def burst(count: int, start: int = 0) -> Capture:
    return sorted([request(start + 10 * i, PSN + i) for i in range(count)] + [
        answer(start + 10 * i + 5000, PSN + i, msn=i + 1) for i in range(9, count, 10)])


def seen_twice(records: Records) -> Iterator[tuple[str, bytes]]:
    """The second copy has waited in a switch's queue, or comes in another batch."""
    delay = 2 * MILLISECOND
    yield "routed", pcap(sorted(records + each(records, routed, delay)))
    yield "encapsulated", pcap(sorted(records + each(records, lambda f: ipv4(17, vxlan(f)), delay)))
    yield "two-switches", pcap(sorted(each(records, mirrored_by(7)) +
                                      each(records, mirrored_by(8), delay)))
    yield "any", pcap(sorted(on_interface(2, records) +
                             on_interface(3, each(records, bytes, delay))))
    yield "batches", in_batches(records, each(records, bytes, 1000))


def copies() -> Stories:
    slow = [packet._replace(microseconds=packet.microseconds * 20) for packet in exchange(400)]
    stuck = burst(300) + later(retries(PSN + 300), 10000)
    lossy = burst(300) + [request(9000, PSN + 301), answer(14000, PSN + 300, SEQUENCE, 300),
                          request(19000, PSN + 300), request(19001, PSN + 301),
                          answer(24000, PSN + 301, msn=302)]
    for name, status, pattern, capture in (
            ("burst", 0, f"-> 600 packets.* 0 retransmissions.*{HEALTHY}", burst(600)),
            ("slow", 0, f"-> 400 packets.* 0 retransmissions.*{HEALTHY}", slow),
            ("stuck", 1, " 7 retransmissions.*error: peer-gone.* 1 error $", stuck),
            ("lossy", 0, " 2 retransmissions, 1 NAK .*warning: packet-loss", lossy)):
        for how, data in seen_twice(wire(capture)):
            yield f"{name}-{how}", status, pattern, data
    records = wire(burst(600))
    queued = [one._replace(time=one.time * 3 // 2 + 1) for one in records]
    yield "queue-grows", 0, f" 0 retransmissions.*{HEALTHY}", pcap(sorted(records + queued))
    both = sorted(records + each(records, routed, 2 * MILLISECOND))
    for start in 500, 501:
        yield f"late-start-{start}", 0, f" 0 retransmissions.*{HEALTHY}", pcap(both[start:])
    rerouted = wire(exchange(3)) + each(wire(later(retries(PSN + 3), 70000)), routed)
    yield "rerouted", 1, "error: peer-gone", pcap(rerouted)
    held = wire([request(1000), answer(3020)]) + each(wire([request(3000)]), routed)
    yield "queued-by-a-pause", 0, HEALTHY, pcap(sorted(held + pause(range(900, 3000, 100))))
    waited = [request(0), answer(20, PSN, RNR, 0), request(700)]
    yield "answer-by-another-way", 0, "1 ACK.*no error", pcap(
        wire(waited) + each(wire([answer(720)]), routed))
    for name, order in ("requests-first", 1), ("answers-first", -1):
        taps = [wire(slow[::2]), wire(slow[1::2])][::order]
        yield name, 0, f" 1 conversation.* 0 retransmissions.*{HEALTHY}", in_batches(*taps)


def segments(capture: streams.Capture) -> Records:
    return [Record(time * 1000, ETHERNET, ethernet(IPV4, streams.encode(one, 0)[16:]))
            for time, one in enumerate(capture)]


def iwarp() -> Stories:
    talk = streams.talk(streams.work(), [])
    plain = segments(talk)
    lossy = plain + [plain[5]._replace(time=50000)]
    for name, records, count in ("iwarp", plain, "0 retransmissions"), (
            "iwarp-lossy", lossy, "1 retransmission"):
        pattern = f"{streams.WHOLE}.*payload, {count},.*repeated one.*{HEALTHY}"
        yield f"{name}-twice", 0, pattern, pcap(sorted(records + each(records, bytes, 1)))
        for how, data in seen_twice(records):
            yield f"{name}-{how}", 0, pattern, data
    # The first file has the greeting first, and the second all that follows.
    Path(sys.argv[1], "iwarp-two-files.2").write_bytes(pcap(
        each(plain[:4], bytes, 1000) + each(plain[4:], bytes, -1000)))
    yield "iwarp-two-files", 0, f" 0 retransmissions.*{HEALTHY}", pcap(plain)
    offloaded = each(plain, lambda f: f[:16] + bytes(2) + f[18:])
    yield "no-ip-length", 0, f"{streams.WHOLE}.*{HEALTHY}", pcap(offloaded)
    yield "no-ip-length-snapped", 2, f"{streams.WHOLE}.*snap length", pcap(offloaded, snap=200)
    yield "no-ipv6-length", 0, f"{streams.WHOLE}.*{HEALTHY}", pcap(each(
        plain, lambda f: ipv6(6, b"")[:22] + bytes(12) + f[26:30] + bytes(12) + f[30:]))
    stamped = each(plain, lambda f: f[:16] + struct.pack(">H", len(f) - 2) + f[18:46] + b"\x80" +
                   f[47:54] + b"\1" * 12 + f[54:])
    for snap in 60, 64, 68, 80:
        yield f"iwarp-snap-{snap}", 2, "left unread .snap length", pcap(stamped, snap=snap)
    yield "tcp-beside-roce", 0, HEALTHY, pcap(stamped + wire(exchange(1))[1:], snap=64)
    yield "iwarp-fragments", 2, "left unread", pcap(each(
        plain, lambda f: f if len(f) < 600 else f[:16] + b"\2\x14\0\0\x20\0" + f[22:546]))
    yield "iwarp-unknown-port", 2, UNREAD, pcap(each(plain, lambda f: ipv4(17, vxlan(f, 4799))))


def encapsulations() -> Stories:
    stuck = wire(exchange(3) + retries(PSN + 3))
    unknown: dict[str, Change] = {
        "unknown-ethertype": lambda f: ethernet(b"\x89\x4f", bytes(8) + f),
        "unknown-protocol": lambda f: ipv4(115, bytes(7) + f),
        "unknown-port": lambda f: ipv6(17, vxlan(f, 4799)),
        "unknown-port-ipv6": lambda f: ipv4(17, vxlan(carry(f, "ipv6"), 4799)),
        "unknown-port-v1": lambda f: ipv4(17, vxlan(carry(f, "roce-v1"), 4799)),
        "unknown-in-mpls": lambda f: ethernet(b"\x88\x47", b"\0\1\1\x40" + b"\x22" * 6 + f),
    }
    for name, change in unknown.items():
        yield name, 2, f"14 packets {UNREAD}", pcap(each(stuck, change))
    yield "esp-in-udp", 2, "left unread .encrypted", pcap(each(
        stuck, lambda f: ipv4(17, udp(4500, b"\7" * len(f)))))
    others: list[Change] = [
        lambda f: ipv4(1, b"\3\3" + bytes(6) + f[14:]),
        lambda f: ipv4(17, udp(4500, bytes(4) + b"\7" * 99)),
        lambda f: ipv4(17, udp(4500, b"\xff")),
        lambda f: ipv4(17, udp(53, b"\x12\xb7\x89\x15" * 60)),
        lambda f: ipv4(17, vxlan(ipv4(17, udp(53, bytes(99))), 4799)),
    ]
    talk = wire(exchange(3))
    yield "other-traffic", 0, HEALTHY, pcap(
        talk + [one for change in others for one in each(talk, change)])


def parts() -> Stories:
    stuck = wire(exchange(3) + retries(PSN + 3))
    verdict = " 14 RDMA packets.*error: peer-gone.* 1 error $"
    empty = pcap(stuck)[:24]
    yield "joined", 1, verdict, pcap(stuck[:5]) + empty + pcap(stuck[5:]) + empty
    yield "joined-gzip", 1, verdict, b"".join(
        gzip.compress(pcap(part, ">", 1)) for part in (stuck[:5], stuck[5:]))
    yield "joined-unlike", 1, verdict, (
        pcap(stuck[:3], snap=200) + pcap(stuck[3:7], ">", 1) + pcap(on_interface(2, stuck[7:])))
    talk = wire(exchange(99))
    yield "joined-nodes", 0, f" 0 retransmissions.*{HEALTHY}", pcap(talk) + pcap(talk)
    for second in 0xd4, 0xa1b2c3d4:
        yield f"like-a-header-{second}", 0, f" 198 RDMA packets.*{HEALTHY}", pcap(
            each(talk, bytes, second * 10**9))
    yield "joined-and-cut", 2, "cut short", pcap(stuck[:6]) + empty[:20]


def main() -> None:
    for stories in copies, iwarp, encapsulations, parts:
        for name, status, pattern, data in stories():
            Path(sys.argv[1], f"{name}.1").write_bytes(data)
            print(name, status, pattern)


if __name__ == "__main__":
    main()
