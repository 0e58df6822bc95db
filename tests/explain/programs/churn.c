/*
 * churn SECOND ACT KINDS FIRST COUNT: pcap records of Ethernet, without a file header, for the
 * connections from number FIRST on. They take KINDS in turn: r is RC, c is RC made by the CM, u is
 * UD, w is iWARP, and t is other TCP that lacks a segment. In capitals, both hosts are the
 * connection's own. ACT is `open` (one message), `again` (a second), `die` (a second, which on RC
 * is retried in vain) or `refuse` (a first, which on RC gets an access NAK).
 */
#include <ctype.h>
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

#include "card/wire/cm_message.h"
#include "card/wire/icrc.h"
#include "card/wire/mpa.h"

enum {
	ETHERNET = 14,
	TRANSPORT = ETHERNET + 20,
	PAYLOAD = 8,
	BTH_SEND_ONLY = 0x04,
	BTH_ACK = 0x11,
	BTH_UD_SEND_ONLY = 0x64,
	SYN = 0x02,
	ACK = 0x10,
};

static uint8_t frame[2048];
static uint64_t microseconds;
static bool has_own_hosts;

static void put(uint8_t *at, uint32_t value, int bytes)
{
	for (int i = 0; i < bytes; i++)
		at[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
}

/* End 0 is one of 64 clients, and end 1 the server. */
static uint8_t *begin(uint32_t number, int from, uint8_t protocol, size_t length)
{
	uint8_t *ip = frame + ETHERNET;

	memset(frame, 0, TRANSPORT + length);
	put(frame + 12, 0x0800, 2);
	ip[0] = 0x45;
	put(ip + 2, 20 + length, 2);
	ip[8] = 64;
	ip[9] = protocol;
	put(ip + (from ? 16 : 12), has_own_hosts ? 0x0a000000 + number : 0xc6120001 + number % 64,
	    4);
	put(ip + (from ? 12 : 16), has_own_hosts ? 0x0a800000 + number : 0xc6130101, 4);
	return frame + TRANSPORT;
}

static void emit(size_t length)
{
	uint32_t size = TRANSPORT + length;
	const uint32_t header[] = { htole32(microseconds / 1000000),
				    htole32(microseconds % 1000000), htole32(size), htole32(size) };

	microseconds++;
	fwrite(header, sizeof(header), 1, stdout);
	fwrite(frame, size, 1, stdout);
}

static void roce(uint32_t number, int from, uint8_t opcode, uint32_t qpn, uint32_t psn,
		 const uint8_t *rest, size_t rest_length)
{
	size_t length = 8 + 12 + rest_length + 4;
	uint8_t *udp = begin(number, from, 17, length), *bth = udp + 8;

	put(udp, 0xc000 | (number & 0x3fff), 2);
	put(udp + 2, 4791, 2);
	put(udp + 4, length, 2);
	bth[0] = opcode;
	put(bth + 2, 0xffff, 2);
	put(bth + 5, qpn, 3);
	bth[8] = opcode == BTH_SEND_ONLY ? 0x80 : 0;
	put(bth + 9, psn, 3);
	memcpy(bth + 12, rest, rest_length);
	uint32_t icrc = htole32(icrc_of(ICRC_IPV4, frame + ETHERNET, 20 + length - 4));

	memcpy(udp + length - 4, &icrc, sizeof(icrc));
	emit(length);
}

static uint32_t qpn_of(uint32_t number, int end)
{
	return 0x100 + 2 * number + end;
}

static uint32_t psn_of(uint32_t number)
{
	return number * 7919 & 0xffffff;
}

static void cm(uint32_t number, int from, enum cm_kind kind)
{
	const struct cm_message message = {
		.kind = kind,
		.transaction = number,
		.local_id = qpn_of(number, from),
		.remote_id = qpn_of(number, !from),
		.qpn = qpn_of(number, from),
		.psn = psn_of(number),
		.mtu = IBV_MTU_1024,
	};
	uint8_t rest[8 + MAD_BYTES] = { 0x80, 0x01, [7] = 1 };

	cm_message_encode(&message, rest + 8);
	roce(number, from, BTH_UD_SEND_ONLY, 1, 0, rest, sizeof(rest));
}

static void reliable(uint32_t number, const char *act, bool is_second)
{
	const uint8_t payload[PAYLOAD] = { 0 };
	const uint8_t aeth[4] = { strcmp(act, "refuse") ? 0x1f : 0x62, [3] = 1 + is_second };
	uint32_t psn = psn_of(number) + is_second;
	bool dies = !strcmp(act, "die");

	for (int sent = 0; sent < (dies ? 8 : 1); sent++) {
		roce(number, 0, BTH_SEND_ONLY, qpn_of(number, 1), psn, payload, PAYLOAD);
		microseconds += dies ? 10000 : 0;
	}
	if (!dies)
		roce(number, 1, BTH_ACK, qpn_of(number, 0), psn, aeth, sizeof(aeth));
}

static void datagram(uint32_t number, int from)
{
	uint8_t rest[8 + PAYLOAD] = { 0 };

	put(rest + 5, qpn_of(number, from), 3);
	roce(number, from, BTH_UD_SEND_ONLY, qpn_of(number, !from), 0, rest, sizeof(rest));
}

static void tcp(uint32_t number, int from, uint8_t flags, uint32_t sequence, const void *data,
		size_t length)
{
	uint8_t *header = begin(number, from, 6, 20 + length);

	put(header + (from ? 2 : 0), 1024 + number / 64, 2);
	put(header + (from ? 0 : 2), 999, 2);
	put(header + 4, sequence, 4);
	header[12] = 5 << 4;
	header[13] = flags;
	memcpy(header + 20, data, length);
	emit(20 + length);
}

static void iwarp(uint32_t number, bool is_second)
{
	/* An untagged last segment of a SEND. */
	uint8_t send[64] = { [2] = 0x41, [3] = 0x43, [15] = 1 + is_second };
	size_t size = mpa_frame_seal(send, 18 + PAYLOAD, true);

	if (!is_second) {
		tcp(number, 0, SYN, 0, "", 0);
		tcp(number, 1, SYN | ACK, 0, "", 0);
		tcp(number, 0, ACK, 1, "MPA ID Req Frame\x40\x01\0", 20);
		tcp(number, 1, ACK, 1, "MPA ID Rep Frame\x40\x01\0", 20);
	}
	tcp(number, 0, ACK, 21 + is_second * size, send, size);
}

static void other_tcp(uint32_t number)
{
	static const uint8_t data[1400];

	tcp(number, 0, ACK, 1, data, 8);
	tcp(number, 0, ACK, 99, data, sizeof(data));
}

int main(int argc, char **argv)
{
	if (argc != 6 || !*argv[3])
		return 2;
	const char *act = argv[2], *kinds = argv[3];
	uint32_t first = strtoul(argv[4], NULL, 0), count = strtoul(argv[5], NULL, 0);
	bool is_second = !strcmp(act, "again") || !strcmp(act, "die");

	microseconds = strtoull(argv[1], NULL, 0) * 1000000;
	for (uint32_t number = first; number < first + count; number++) {
		unsigned char letter = kinds[number % strlen(kinds)];
		int kind = tolower(letter);

		has_own_hosts = isupper(letter);
		if (kind == 'c' && !is_second) {
			cm(number, 0, CM_REQ);
			cm(number, 1, CM_REP);
			cm(number, 0, CM_RTU);
		}
		if (kind == 'w')
			iwarp(number, is_second);
		else if (kind == 't')
			other_tcp(number);
		else if (kind == 'u')
			datagram(number, is_second);
		else
			reliable(number, act, is_second);
	}
	return fflush(stdout) != 0;
}
