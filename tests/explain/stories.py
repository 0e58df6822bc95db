#!/usr/bin/env python3
"""stories.py FOLDER: writes RoCEv2 captures of known events, and prints what each must give.

A line is "VERDICT FILE...". The verdict is the first finding as SEVERITY:ID, or "healthy".
"""
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CLIENT, SERVER, OTHER = 1, 2, 9
CLIENT_QP, SERVER_QP, PSN = 0x01a2b3, 0x01c4d5, 0x5b6d99
SEND_FIRST, SEND_LAST, SEND, WRITE, READ, ACK, FETCH_ADD = 0, 2, 4, 10, 12, 17, 20
RNR, SEQUENCE, INVALID, ACCESS, OPERATION = 0x2c, 0x60, 0x61, 0x62, 0x63
TIMEOUT = 67000


class Packet(NamedTuple):
    microseconds: int
    source: int
    destination: int
    qpn: int
    opcode: int
    psn: int
    rest: bytes
    damage: int = 0


Capture = list[Packet]
Stories = Iterator[tuple[str, str, list[Capture]]]


def encode(packet: Packet) -> bytes:
    bth = struct.pack(">BxHII", packet.opcode, 0xffff, packet.qpn, 1 << 31 | packet.psn % 2**24)
    size = 8 + len(bth + packet.rest) + 4
    udp = struct.pack(">3H", 50000, 4791, size)
    addresses = bytes([192, 0, 2, packet.source, 192, 0, 2, packet.destination])

    def ip(masked: int) -> bytes:
        return struct.pack(">BBHIBBH", 0x45, masked, 20 + size, 0x4000, masked or 64, 17,
                           masked * 0x101) + addresses

    icrc = zlib.crc32(b"\xff" * 8 + ip(0xff) + udp + b"\xff\xff" + bth[:4] + b"\xff" + bth[5:] +
                      packet.rest) ^ packet.damage
    frame = ip(0) + udp + bytes(2) + bth + packet.rest + struct.pack("<I", icrc)
    seconds, micro = divmod(packet.microseconds, 10**6)
    return struct.pack("<4I", 10**9 + seconds, micro, len(frame), len(frame)) + frame


def request(time: int, psn: int = PSN, opcode: int = SEND, rest: bytes = bytes(64)) -> Packet:
    return Packet(time, CLIENT, SERVER, SERVER_QP, opcode, psn, rest)


def answer(time: int, psn: int = PSN, syndrome: int = 0x1f, msn: int = 1) -> Packet:
    aeth = struct.pack(">I", syndrome << 24 | msn)
    return Packet(time, SERVER, CLIENT, CLIENT_QP, ACK, psn, aeth)


def reth(length: int, address: int = 0x1000) -> bytes:
    return struct.pack(">QII", address, 0x1234, length)


def exchange(count: int, first: int = PSN, start: int = 0) -> Capture:
    return [packet for i in range(count) for packet in (
        request(start + 100 * i, first + i), answer(start + 100 * i + 20, first + i, msn=i + 1))]


def retries(psn: int = PSN, count: int = 8) -> Capture:
    return [request(1000 + TIMEOUT * i, psn) for i in range(count)]


def waits(count: int) -> Capture:
    return [packet for i in range(count)
            for packet in (request(700 * i), answer(700 * i + 20, PSN, RNR, 0))]


def later(capture: Capture, microseconds: int) -> Capture:
    return [packet._replace(microseconds=packet.microseconds + microseconds) for packet in capture]


def healthy_stories() -> Stories:
    talk = exchange(100)
    yield "healthy", "across-the-wrap", [exchange(100, 2**24 - 50)]
    for skew in 0, 3, -5000, 3600 * 10**6:
        yield "healthy", f"two-nodes-{skew}", [talk, later(talk, skew)]
    yield "healthy", "three-witnesses", [talk, later(talk, 7), later(talk, 900)]
    yield "healthy", "a-direction-each", [talk[::2], later(talk[1::2], -10**6)]
    yield "healthy", "split-into-files", [talk[:60], talk[60:130], talk[130:]]
    yield "healthy", "mirrored", [sorted(talk + later(talk, 2))]
    yield "healthy", "sniffer-loss", [talk[:20] + talk[31:-2] + talk[-1:]]
    yield "healthy", "starts-with-an-answer", [talk[1:]]
    yield "healthy", "starts-with-a-request", [talk[20:]]
    yield "healthy", "ends-early", [talk[:-1]]
    yield "healthy", "all-icrcs-bad", [[packet._replace(damage=1) for packet in talk]]
    yield "healthy", "wait-ends", [waits(20) + exchange(1, PSN, 14000)]
    yield "healthy", "connected-again", [talk + exchange(5, 0x100, 10**6)]
    second = [packet._replace(qpn=packet.qpn + 1) for packet in exchange(9, 0)]
    yield "healthy", "equal-psns", [sorted(exchange(100, 0) + later(second, 5))]


def silent_stories() -> Stories:
    """No completion, ever: each mistake from both nodes' files, and from either."""
    sent = [request(0, PSN, SEND_FIRST, bytes(1024)), request(1, PSN + 1, SEND_LAST)]
    ack = answer(20, PSN + 1)
    for verdict, name, reply in (
            ("error:wrong-address", "address", ack._replace(destination=OTHER)),
            ("error:wrong-qpn", "qpn", ack._replace(qpn=SERVER_QP))):
        yield verdict, f"{name}-both", [sent, later(sent + [reply], -10**6)]
        yield verdict.replace("error:wrong-qpn", "warning:wrong-qpn"), name, [sent + [reply]]
    yield "note:packet-loss", "sender-alone", [sent]
    yield "error:wrong-address", "a-direction-each-astray", [
        sent, [ack._replace(destination=OTHER)]]
    yield "error:psn-mismatch", "psn-ahead", [sent + [answer(20, 0, SEQUENCE, 0)]] * 2
    yield "error:psn-mismatch", "psn-behind", [sent + [answer(20, PSN + 99, msn=0)]]
    yield "error:id-mangled", "psn-swapped", [sent + [answer(20, 0x996d5b, SEQUENCE, 0)]]
    yield "error:wrong-qpn", "acks-ignored", [sorted(
        retries() + [answer(packet.microseconds + 20) for packet in retries()])]
    yield "error:packet-loss", "never-answered", [retries()]
    yield "error:peer-gone", "peer-gone", [exchange(3) + retries(PSN + 3)]
    yield "warning:peer-gone", "ends-while-retrying", [exchange(3) + retries(PSN + 3, 4)]


def refused_stories() -> Stories:
    def refused(opcode: int, rest: bytes, syndrome: int) -> Capture:
        return [request(0, PSN, opcode, rest), answer(20, PSN, syndrome, 0)]

    yield "error:no-recv-posted", "wait-never-ends", [waits(4000)]
    yield "error:bad-key", "access", [refused(WRITE, reth(64) + bytes(64), ACCESS)]
    yield "error:recv-too-small", "invalid-send", [refused(SEND, bytes(64), INVALID)]
    yield "error:out-of-bounds", "operation", [refused(SEND, bytes(64), OPERATION)]
    yield "error:atomic-misaligned", "misaligned", [
        refused(FETCH_ADD, reth(0, 0x1004)[:12] + bytes(16), INVALID)]
    yield "error:mtu-mismatch", "mtu", [
        [Packet(0, SERVER, CLIENT, CLIENT_QP, SEND_FIRST, 5, bytes(1024))] +
        refused(WRITE, reth(2048) + bytes(2048), INVALID)]
    yield "error:psn-reused", "reused", [exchange(3) + [request(900, PSN + 2, READ, reth(8))]]
    yield "error:psn-reused", "reused-after-read", [
        [request(0, PSN, READ, reth(9000)), request(9, PSN + 1)]]
    lossy = exchange(2) + [request(300, PSN + 3), answer(320, PSN + 2, SEQUENCE, 2),
                           request(340, PSN + 2), request(341, PSN + 3),
                           answer(360, PSN + 3, msn=4)]
    yield "warning:packet-loss", "loss", [lossy]
    yield "warning:icrc-error", "one-icrc-bad", [
        exchange(2) + [request(300, PSN + 2)._replace(damage=1), request(TIMEOUT, PSN + 2),
                       answer(TIMEOUT + 20, PSN + 2, msn=3)]]


def write(path: Path, capture: Capture) -> Path:
    header = struct.pack("<IHH8xII", 0xa1b2c3d4, 2, 4, 65535, 101)
    path.write_bytes(header + b"".join(map(encode, capture)))
    return path


def main() -> None:
    folder = Path(sys.argv[1])
    for stories in healthy_stories, silent_stories, refused_stories:
        for verdict, name, captures in stories():
            print(verdict, *(write(folder / f"{name}.{i}", one) for i, one in enumerate(captures)))
    write(folder / "crowd", [request(i)._replace(qpn=2 + i) for i in range(20000)])


if __name__ == "__main__":
    main()
