#include "os/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "os/clock.h"

long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
	int saved = errno;
	long result = syscall(number, a, b, c, d, e, f);

	if (result == -1)
		result = -errno;
	errno = saved;
	return result;
}

long sys_call_cancellable(long number, long a, long b, long c, long d, long e, long f)
{
	int previous;

#ifdef __SANITIZE_ADDRESS__
	/* A cancelled thread never returns through these frames to clear their guard zones. */
	__asan_handle_no_return();
#endif
	/* NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous): one call only */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &previous);
	long result = sys_call(number, a, b, c, d, e, f);

	pthread_setcanceltype(previous, NULL);
	return result;
}

int sys_open(const char *path, int flags)
{
	return (int)sys(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

void sys_close(int fd)
{
	if (fd >= 0)
		sys(SYS_close, fd);
}

int sys_move_high(int fd)
{
	struct rlimit limit;

	if (fd < 0 || sys(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) < 0)
		return fd;
	int high = (int)sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, min_u64(limit.rlim_cur, 1024) * 3 / 4);

	if (high < 0)
		return fd;
	sys_close(fd);
	return high;
}

void *sys_map(void *hint, size_t length, int protection, int flags, int fd)
{
	long address = sys(SYS_mmap, hint, length, protection, flags, fd, 0);

	return address < 0 ? NULL : (void *)address;
}

uint64_t sys_random(void)
{
	uint64_t value;

	if (sys(SYS_getrandom, &value, sizeof(value), 0) == sizeof(value))
		return value;
	return (clock_now() ^ (uint64_t)getpid() << 32) * 0x9e3779b97f4a7c15ULL;
}
