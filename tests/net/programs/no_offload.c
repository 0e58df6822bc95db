/* Preloaded into an agent, this plays a kernel that has neither UDP_SEGMENT nor UDP_GRO. */
#include <errno.h>
#include <netinet/udp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int setsockopt(int fd, int level, int optname,
						      const void *optval, socklen_t optlen)
{
	if (level == SOL_UDP) {
		errno = ENOPROTOOPT;
		return -1;
	}
	return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}
