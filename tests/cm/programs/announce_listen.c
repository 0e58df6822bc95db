/*
 * Preloaded into a stock server, to create the file $ANNOUNCE_LISTEN once it listens. Such a
 * listener is in no table of the kernel's, and a probe would use up its one accept.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <rdma/rsocket.h>
#include <stdlib.h>
#include <sys/stat.h>

#define EXPORTED __attribute__((visibility("default")))

static int announce(int result)
{
	const char *path = getenv("ANNOUNCE_LISTEN");

	if (result == 0 && path)
		mknod(path, S_IFREG | 0600, 0);
	return result;
}

EXPORTED int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	int (*next)(struct rdma_cm_id *, int) = dlsym(RTLD_NEXT, "rdma_listen");

	return announce(next(id, backlog));
}

/* Some distributions bind librdmacm's calls to itself at link time. */
EXPORTED int rlisten(int socket, int backlog)
{
	int (*next)(int, int) = dlsym(RTLD_NEXT, "rlisten");

	return announce(next(socket, backlog));
}
