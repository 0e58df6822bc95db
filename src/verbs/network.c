#include "verbs/network.h"

#include <dlfcn.h>

#include "os/sys.h"
#include "progress/inbound.h"
#include "verbs/thread.h"

/* About as many as pass before the answer to a message. */
enum {
	EAGER_POLLS = 48
};

struct udp_port network_port;

static crc32_function *load_crc32(void)
{
	void *library = dlopen("libisal.so.2", RTLD_NOW | RTLD_LOCAL);
	void *function = library ? dlsym(library, "crc32_gzip_refl") : NULL;

	/* The program must not find our failure in its own next dlerror(). */
	dlerror();
	return (crc32_function *)function;
}

void network_adopt(struct node *node, const int *fds, unsigned int count)
{
	struct net *net = &fabric->nets[node->number];

	if (!network_port.crc32)
		network_port.crc32 = load_crc32();
	bool usable = network_port.crc32 && count && count == net->address_count;

	for (unsigned int i = 0; i < count; i++) {
		if (usable)
			network_port.fds[i] = sys_move_high(fds[i]);
		else
			sys_close(fds[i]);
	}
	network_port.net = net;
	network_port.node = usable ? node : NULL;
}

const struct udp_port *network_port_of(const struct node *node)
{
	return network_port.node == node ? &network_port : NULL;
}

OUT_OF_LINE bool network_poll(void)
{
	struct crank *crank = thread_crank();

	if (!crank || load_relaxed(&session.process->agent_only))
		return false;
	bool delivered =
		inbound_poll(crank, &network_port, this_thread.idleness.empty_polls < EAGER_POLLS);

	thread_settle();
	return delivered;
}

void network_leave(void)
{
	struct crank *crank = network_port.node ? thread_crank() : NULL;

	if (!crank)
		return;
	inbound_pay(crank, network_port.net);
	store_relaxed(&network_port.net->polled_at, 0);
	if (atomic_load(&network_port.net->agent_away)) {
		atomic_store(&network_port.net->wants_agent, true);
		crank->io.wake_agent = true;
		crank_ring(crank);
	}
}

void network_close(void)
{
	for (uint32_t i = 0; network_port.node && i < network_port.net->address_count; i++)
		sys_close(network_port.fds[i]);
	network_port.node = NULL;
}
