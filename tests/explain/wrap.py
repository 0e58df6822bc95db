#!/usr/bin/env python3
"""wrap.py FOLDER CAPTURE...: writes each capture as mirrors and overlay networks deliver it.

A CAPTURE is a pcap of Ethernet. FOLDER/NAME/ gets whole/, the wrappings that keep every byte;
cut/, those that keep the headers; unread/, those that hide them; and the file "rewritten".
"""
import struct
import sys
from collections.abc import Callable
from pathlib import Path

from reshape import IPV4, IPV6, is_roce_over_ipv4, pcap, read

TEB, MPLS, ERSPAN, ERSPAN_III = b"\x65\x58", b"\x88\x47", b"\x88\xbe", b"\x22\xeb"
CHECKSUM, KEY, SEQUENCE = 0x8000, 0x2000, 0x1000
LABELS, WITH_WORD, BARE = (struct.pack(">3I", 100 << 12 | 64, 200 << 12 | 64, bottom << 12 | 0x140)
                           for bottom in (300, 301, 302))
Wrapping = Callable[[bytes], bytes]


def checksum(data: bytes) -> bytes:
    return struct.pack(">H", -int.from_bytes(data + bytes(len(data) % 2), "big") % 0xffff)


def ethernet(kind: bytes, payload: bytes) -> bytes:
    return b"\2\0\0\0\0\1\2\0\0\0\0\2" + kind + payload


def vlan(frame: bytes) -> bytes:
    return frame[:12] + b"\x81\x00\x60\x07" + frame[12:]


def ipv4(protocol: int, payload: bytes, fragment: int = 0) -> bytes:
    head = struct.pack(">BxHHHBB", 0x45, 20 + len(payload), 7, fragment, 64, protocol)
    hosts = bytes([198, 51, 100, 1, 198, 51, 100, 2])
    return ethernet(IPV4, head + checksum(head + hosts) + hosts + payload)


def ipv6(protocol: int, payload: bytes) -> bytes:
    hosts = b"".join(b"\x20\x01\x0d\xb8" + bytes(11) + last for last in (b"\1", b"\2"))
    head = struct.pack(">IHBB", 6 << 28, len(payload), protocol, 64)
    return ethernet(IPV6, head + hosts + payload)


def udp(port: int, payload: bytes) -> bytes:
    return struct.pack(">3H2x", 50001, port, 8 + len(payload)) + payload


def gre(kind: bytes, payload: bytes, flags: int = 0) -> bytes:
    head = struct.pack(">H", flags) + kind
    rest = b"\0\0\0\x09" * (bool(flags & KEY) + bool(flags & SEQUENCE)) + payload
    return head + (checksum(head + rest) + bytes(2) if flags & CHECKSUM else b"") + rest


def erspan_ii(frame: bytes, truncated: bool = False) -> bytes:
    return gre(ERSPAN, struct.pack(">HH4x", 0x1000, truncated << 10 | 1) + frame, SEQUENCE)


def erspan_iii(payload: bytes, last: int = 0) -> bytes:
    head = struct.pack(">HH6xH", 0x2000, 1, last) + bytes(8 * (last & 1))
    return gre(ERSPAN_III, head + payload, SEQUENCE)


def vxlan(frame: bytes, port: int = 4789) -> bytes:
    return udp(port, b"\x08\0\0\0\0\0\x2a\0" + frame)


def gpe(protocol: int, payload: bytes) -> bytes:
    return udp(4790, bytes([0x0c, 0, 0, protocol, 0, 0, 42, 0]) + payload)


def geneve(kind: bytes, payload: bytes, options: bytes = b"") -> bytes:
    return udp(6081, bytes([len(options) // 4, 0]) + kind + b"\0\0\x2a\0" + options + payload)


def nest(frame: bytes, depth: int) -> bytes:
    return nest(ipv4(17, vxlan(frame)), depth - 1) if depth else frame


def by_ip(wrapping: Wrapping) -> Wrapping:
    return lambda f: wrapping(f) if f[12:14] in (IPV4, IPV6) else f


def tagged(tag: bytes) -> Wrapping:
    return lambda f: f[:12] + tag + f[12:]


def rewrite_port(frame: bytes) -> bytes:
    return frame[:34] + b"\x04\xd2" + frame[36:] if is_roce_over_ipv4(frame) else frame


def renumber(frame: bytes, step: int) -> bytes:
    """Gives a TCP connection other sequence numbers, so that its forms can share a file."""
    if frame[12:15] != IPV4 + b"\x45" or frame[23] != 6:
        return frame
    numbers = ((number + (step << 20)) % 2**32 for number in struct.unpack_from(">II", frame, 38))
    return frame[:38] + struct.pack(">II", *numbers) + frame[46:]


FORMS: dict[str, Wrapping] = {
    "whole/erspan-i": lambda f: ipv4(47, gre(ERSPAN, f)),
    "whole/erspan-ii": lambda f: vlan(ipv4(47, erspan_ii(vlan(f)))),
    "whole/erspan-iii": lambda f: ipv6(47, erspan_iii(f)),
    "whole/erspan-iii-platform": lambda f: ipv4(47, erspan_iii(f, 1)),
    "whole/erspan-iii-ip": by_ip(lambda f: ipv4(47, erspan_iii(f[14:], 2 << 10))),
    "whole/gre-ethernet": lambda f: ipv4(47, gre(TEB, f, CHECKSUM | KEY | SEQUENCE)),
    "whole/gre-ip": by_ip(lambda f: ipv4(47, gre(f[12:14], f[14:], KEY))),
    "whole/gre-ipv6-options": lambda f: ipv6(60, b"\x2f\0\4\1\4\1\1\0" + gre(TEB, f)),
    "whole/only-fragment": lambda f: ipv6(44, struct.pack(">BxHI", 17, 0, 7) + vxlan(f)),
    "whole/gre-udp": lambda f: ipv4(17, udp(4754, gre(TEB, f))),
    "whole/ip-in-ip": by_ip(lambda f: ipv6(4 if f[12:14] == IPV4 else 41, f[14:])),
    "whole/vxlan": lambda f: ipv4(17, vxlan(f)),
    "whole/vxlan-linux": lambda f: ipv6(17, vxlan(vlan(f), 8472)),
    "whole/gpe-ethernet": lambda f: ipv4(17, gpe(3, f)),
    "whole/gpe-ip": by_ip(lambda f: ipv4(17, gpe(1 if f[12:14] == IPV4 else 2, f[14:]))),
    "whole/geneve-options": lambda f: ipv6(17, geneve(TEB, f, b"\xff\x01\x01\x02" + bytes(8))),
    "whole/geneve-ip": by_ip(lambda f: ipv4(17, geneve(f[12:14], f[14:]))),
    "whole/mpls-ip": by_ip(lambda f: vlan(ethernet(MPLS, LABELS + f[14:]))),
    "whole/mpls-control-word": lambda f: ethernet(MPLS, WITH_WORD + bytes(4) + f),
    "whole/mpls-bare-like-word": lambda f: ethernet(MPLS, BARE + b"\0" + f[1:]),
    "whole/mpls-bare-like-ipv4": lambda f: ethernet(MPLS, BARE + b"\x48" + f[1:]),
    "whole/mpls-bare-like-ipv6": lambda f: ethernet(MPLS, BARE + b"\x6c" + vlan(f)[1:]),
    "whole/mpls-udp": by_ip(lambda f: ipv4(17, udp(6635, LABELS + f[14:]))),
    "whole/mpls-gre": by_ip(lambda f: ipv4(47, gre(MPLS, LABELS + f[14:]))),
    "whole/vn-tag": tagged(b"\x89\x26" + bytes(4)),
    "whole/e-tag": tagged(b"\x89\x3f" + bytes(6) + b"\x81\0\0\7"),
    "whole/old-qinq": tagged(b"\x92\0\0\7\x81\0\0\7"),
    "whole/arista-64": tagged(b"\xd2\x8b\0\1\0\x10" + bytes(8)),
    "whole/arista-48": tagged(b"\xd2\x8b\0\1\0\x20" + bytes(6)),
    "whole/mac-in-mac": lambda f: ethernet(b"\x88\xe7", bytes(4) + f),
    "whole/qinq-both": lambda f: vlan(vlan(ipv4(17, vxlan(vlan(vlan(f)))))),
    "whole/mirrored-overlay": lambda f: ipv4(47, erspan_ii(ipv6(17, geneve(TEB, nest(f, 1))))),
    "whole/deepest": lambda f: nest(f, 8),
    "cut/mirror": lambda f: ipv4(47, erspan_ii(f[:384], len(f) > 384)) + b"\xaa" * 4,
    "cut/fragment": lambda f: ipv4(17, vxlan(f)[:400], 0x2000 * (len(f) > 384)),
    "cut/fragment-ipv6": lambda f: ipv6(
        44, struct.pack(">BxHI", 17, len(f) > 384, 7) + vxlan(f)[:400]),
    "unread/too-deep": lambda f: nest(f, 9),
    "unread/unknown-payload": lambda f: ipv4(47, gre(b"\x88\xb5", f)),
    "unread/mirror": lambda f: ipv4(47, erspan_ii(f[:44], True)),
    "unread/fragment": lambda f: ipv4(17, vxlan(f)[:56], 0x2000),
    "rewritten": rewrite_port,
}


def main() -> None:
    for capture in map(Path, sys.argv[2:]):
        records = read(capture)
        for index, (name, wrapping) in enumerate(FORMS.items()):
            path = Path(sys.argv[1], capture.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pcap([one._replace(data=wrapping(renumber(one.data, index)))
                                   for one in records]))


if __name__ == "__main__":
    main()
