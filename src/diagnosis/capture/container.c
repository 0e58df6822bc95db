#include "diagnosis/capture/container.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <stdio_ext.h>

#include "card/wire/bytes.h"

enum {
	MAGIC_BYTES = 4,
	VERSION_BYTES = 4,
	SAMPLE_BYTES = 256,
	PCAP_HEADER_BYTES = 24,
	PCAPNG_HEADER_BYTES = 28,
};

/* Microseconds, nanoseconds, and the longer record header of some old tcpdumps. */
static const uint32_t pcap_magics[] = { 0xa1b2c3d4, 0xa1b23c4d, 0xa1b2cd34 };

#define MAGIC(text) text, sizeof(text) - 1

static const struct foreign_format {
	const char *magic;
	size_t size;
	const char *reason;
} foreign_formats[] = {
	{ MAGIC("\x1f\x8b"), "it is compressed twice; unpack it once first" },
	{ MAGIC("PK\x03\x04"), "it is a zip archive; unpack it first" },
	{ MAGIC("7z\xbc\xaf"), "it is a 7-Zip archive; unpack it first" },
	{ MAGIC("\177ELF"), "it is a program, not a capture; programs go to softhca run" },
	{ MAGIC("softhcaJ"),
	  "it is a journal, which is read only from a file that is not compressed" },
	{ MAGIC("snoop\0\0\0"), "it is a snoop capture; convert it with editcap -F pcapng" },
	{ MAGIC("GMBU"), "it is a Network Monitor capture; convert it with editcap -F pcapng" },
};

static int corrupt(struct container *container, const char *why)
{
	return input_fail(&container->input, -EBADMSG,
			  "it is corrupt after %" PRIu64 " records: %s", container->records, why);
}

static bool is_pcap(const uint8_t *start)
{
	for (size_t i = 0; i < ARRAY_SIZE(pcap_magics); i++)
		if (get_le32(start) == pcap_magics[i] || get_be32(start) == pcap_magics[i])
			return true;
	return false;
}

static bool may_start_magic(int byte)
{
	for (size_t i = 0; i < ARRAY_SIZE(pcap_magics); i++)
		if (byte == (uint8_t)pcap_magics[i] || byte == (uint8_t)(pcap_magics[i] >> 24))
			return true;
	return false;
}

/* As after `cat` or `zcat` of several files. A record's time may be a magic number too. */
static bool another_pcap_follows(struct container *container)
{
	struct input *input = &container->input;
	FILE *stream = pcap_file(container->pcap);

	/* Flushing hands back to the input what the stream has read ahead. */
	if (likely(!may_start_magic(ungetc(getc(stream), stream))) || fflush(stream) ||
	    !input_has(input, MAGIC_BYTES + VERSION_BYTES) || !is_pcap(input_peek(input)))
		return false;
	const uint8_t *version = input_peek(input) + MAGIC_BYTES;

	return !memcmp(version, "\2\0\4\0", VERSION_BYTES) ||
	       !memcmp(version, "\0\2\0\4", VERSION_BYTES);
}

static int open_pcap(struct container *container);

static int next_of_pcap(struct container *container, struct record *record)
{
	while (another_pcap_follows(container)) {
		if (!input_has(&container->input, PCAP_HEADER_BYTES))
			return input_finish(&container->input);
		pcap_close(container->pcap);
		container->pcap = NULL;
		if (open_pcap(container))
			return container->input.error;
	}
	struct pcap_pkthdr *header;
	int result = pcap_next_ex(container->pcap, &header, &record->bytes);

	if (likely(result == 1)) {
		record->time = (uint32_t)header->ts.tv_sec * SECOND + (uint32_t)header->ts.tv_usec;
		record->captured = header->caplen;
		record->length = header->len;
		record->interface = container->parts;
		record->link_type = pcap_datalink(container->pcap);
		return 1;
	}
	if (result == PCAP_ERROR && !feof(pcap_file(container->pcap)))
		return corrupt(container, pcap_geterr(container->pcap));
	container->input.cut |= result == PCAP_ERROR;
	return container->input.error;
}

static int next_of_pcapng(struct container *container, struct record *record)
{
	return pcapng_next(&container->pcapng, &container->input, record);
}

/* Bare ERF records, with no file header. Their time is read with the rest of the ERF header. */
static int next_of_erf(struct container *container, struct record *record)
{
	struct input *input = &container->input;

	if (!input_has(input, ERF_HEADER_BYTES))
		return input_finish(input);
	uint16_t length = get_be16(input_peek(input) + ERF_LENGTH_AT);

	if (length < ERF_HEADER_BYTES)
		return corrupt(container, "an ERF record is shorter than its header");
	if (!input_has(input, length))
		return input_finish(input);
	*record = (struct record){
		.bytes = input_take(input, length),
		.captured = length,
		.link_type = DLT_ERF,
	};
	return 1;
}

static ssize_t feed_libpcap(void *cookie, char *to, size_t size)
{
	struct input *input = cookie;

	if (!input_has(input, 1))
		return input->error ? -1 : 0;
	size = min_u64(size, input_waiting(input));
	memcpy(to, input_take(input, size), size);
	return (ssize_t)size;
}

/* The only seek is back into the bytes that were fed last. */
static int take_back(void *cookie, off64_t *offset, int whence)
{
	struct input *input = cookie;

	if (whence != SEEK_CUR || *offset > 0 || (size_t) - *offset > input->start)
		return -1;
	input->start -= (size_t) - *offset;
	*offset = 0;
	return 0;
}

static int open_pcap(struct container *container)
{
	struct input *input = &container->input;
	FILE *stream = fopencookie(
		input, "r", (cookie_io_functions_t){ .read = feed_libpcap, .seek = take_back });
	char why[PCAP_ERRBUF_SIZE];

	if (!stream)
		return input_fail(input, -ENOMEM, "out of memory");
	__fsetlocking(stream, FSETLOCKING_BYCALLER);
	container->pcap =
		pcap_fopen_offline_with_tstamp_precision(stream, PCAP_TSTAMP_PRECISION_NANO, why);
	if (!container->pcap) {
		fclose(stream);
		return input_fail(input, -EILSEQ, "its pcap header is not valid: %s", why);
	}
	container->next = next_of_pcap;
	container->parts++;
	return 0;
}

/* ERF has no magic number, so ask for a likely type, and a record that another one follows. */
static bool is_erf(struct input *input)
{
	size_t at = 0;

	for (int records = 0; records < 3; records++) {
		if (!input_has(input, at + ERF_HEADER_BYTES))
			return records && input_waiting(input) == at;
		const uint8_t *header = input_peek(input) + at;
		uint8_t type = header[ERF_TYPE_AT] & ~ERF_MORE_HEADERS;
		uint16_t length = get_be16(header + ERF_LENGTH_AT);

		if (length < ERF_HEADER_BYTES ||
		    (type != ERF_ETHERNET && type != ERF_COLOR_ETHERNET &&
		     (type < ERF_DSM_COLOR_ETHERNET || type > ERF_METADATA)))
			return false;
		at += length;
	}
	return true;
}

static bool is_text(const uint8_t *start, size_t size)
{
	size_t ascii = 0;

	for (size_t i = 0; i < size; i++) {
		if (start[i] < ' ' && !isspace(start[i]) && start[i] != '\033')
			return false;
		ascii += isascii(start[i]);
	}
	return ascii > size / 2;
}

static const char *why_no_capture(struct input *input)
{
	static const char tar_magic[] = "ustar";
	const size_t tar_magic_at = 257;
	const uint8_t *start = input_peek(input);
	size_t size = input_waiting(input);

	if (!size)
		return "it is empty";
	for (size_t i = 0; i < ARRAY_SIZE(foreign_formats); i++) {
		const struct foreign_format *format = &foreign_formats[i];

		if (size >= format->size && !memcmp(start, format->magic, format->size))
			return format->reason;
	}
	if (size >= tar_magic_at + sizeof(tar_magic) &&
	    !memcmp(start + tar_magic_at, tar_magic, strlen(tar_magic)))
		return "it is a tar archive; unpack it first";
	if (is_text(start, min_u64(size, SAMPLE_BYTES)))
		return "it is text, not a capture; save the packets themselves, as tcpdump -w does";
	return "it is not a capture: it starts like neither pcap, pcapng nor ERF";
}

int container_open(struct container *container, int descriptor)
{
	struct input *input = &container->input;

	*container = (struct container){ 0 };
	if (input_open(input, descriptor))
		return input->error;
	if (input_has(input, MAGIC_BYTES) && !is_pcap(input_peek(input)) &&
	    get_le32(input_peek(input)) != PCAPNG_SECTION)
		input_unpack(input);
	bool has_magic = input_has(input, MAGIC_BYTES);
	bool pcap = has_magic && is_pcap(input_peek(input));
	bool pcapng = has_magic && get_le32(input_peek(input)) == PCAPNG_SECTION;

	if (!has_magic && input->cut)
		return input_fail(input, -EILSEQ, "its gzip data is cut short at the start");
	if (!pcap && !pcapng && !is_erf(input))
		return input_fail(input, -EBADMSG, "%s", why_no_capture(input));
	if ((pcap || pcapng) && !input_has(input, pcap ? PCAP_HEADER_BYTES : PCAPNG_HEADER_BYTES))
		return input_fail(input, -EILSEQ, "it is cut short inside its file header");
	if (pcap)
		return open_pcap(container);
	container->next = pcapng ? next_of_pcapng : next_of_erf;
	return input->error;
}

void container_close(struct container *container)
{
	if (container->pcap)
		pcap_close(container->pcap);
	pcapng_close(&container->pcapng);
	input_close(&container->input);
}

int container_next(struct container *container, struct record *record)
{
	int result = container->next(container, record);

	container->records += result > 0;
	return result;
}
