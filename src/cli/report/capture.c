#include "cli/report/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "card/wire/pcapng_blocks.h"
#include "cli/command/command.h"
#include "os/file.h"
#include "rpc/cluster.h"

enum {
	LONGEST_HEADER = 2 * (1 + SETTINGS_MAX_NODES) * PCAPNG_SMALL_BLOCK,
};

_Static_assert(CAPTURE_SIGNATURE_BYTES == 2 * PCAPNG_SMALL_BLOCK, "two blocks");

static size_t put_cluster_start(uint8_t *header, enum link_type link)
{
	size_t size = pcapng_put_section(header);

	return size + pcapng_put_interface(header + size, link, "fabric");
}

bool capture_is_own(const char *start)
{
	for (enum link_type link = 0; link < LINK_TYPES; link++) {
		const struct pcap_file_start plain = pcap_file_start(link);
		uint8_t cluster[CAPTURE_SIGNATURE_BYTES];
		size_t size = put_cluster_start(cluster, link);

		if (!memcmp(start, &plain, sizeof(plain)) || !memcmp(start, cluster, size))
			return true;
	}
	return false;
}

bool capture_is_standard_output(const char *path)
{
	struct stat file;

	return !stat(path, &file) && !S_ISCHR(file.st_mode) && is_open_as(&file, STDOUT_FILENO);
}

static size_t build_header(const struct adapters *adapters, uint8_t header[LONGEST_HEADER])
{
	const struct pcap_file_start start = pcap_file_start(adapters->link);

	if (!adapters->hosts) {
		memcpy(header, &start, sizeof(start));
		return sizeof(start);
	}
	size_t size = put_cluster_start(header, adapters->link);

	for (unsigned int node = 1; node <= adapters->hosts; node++) {
		char name[PCAPNG_LONGEST_NAME + 1];

		snprintf(name, sizeof(name), CLUSTER_HOST_NAME, node);
		size += pcapng_put_interface(header + size, adapters->link, name);
		size += pcapng_put_host_name(header + size, CLUSTER_NETWORK + node, name);
	}
	return size;
}

int capture_create(const char *path, const struct adapters *adapters, int *fd,
		   struct reason *reason)
{
	const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY;
	uint8_t header[LONGEST_HEADER];
	size_t size = build_header(adapters, header);

	*fd = open(path, flags | O_NONBLOCK, 0666);
	if (*fd < 0 && errno == ENXIO) {
		say("waiting for a reader of %s", path);
		*fd = open(path, flags, 0666);
	}
	if (*fd < 0 && errno != ENOSPC && errno != EDQUOT)
		return reason_set_errno(reason, -errno, "cannot write the capture %s", path);
	if (capture_is_standard_output(path))
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (*fd >= 0) {
		errno = ENOSPC;
		if (write(*fd, header, size) == (ssize_t)size &&
		    fcntl(*fd, F_SETFL, O_NONBLOCK) == 0)
			return 0;
	}
	say("cannot write the capture %s, and the command runs without it: %s", path,
	    strerror(errno));
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	return 0;
}
