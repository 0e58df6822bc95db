/* The kernel's RDMA netlink would list the host's real adapters, so it is absent. */
#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "shim/next.h"
#include "verbs/session.h"

HIDES(socket);

int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && session_configured()) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return NEXT(socket)(domain, type, protocol);
}
