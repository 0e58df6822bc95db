#include "agent/iwarp_refusals.h"

#include <errno.h>

#include "agent/work.h"
#include "doctor/doctor.h"
#include "os/clock.h"

static struct evidence kept;

int iwarp_refuse(enum cause cause, int error, struct phrase why)
{
	kept = (struct evidence){ .cause = cause, .error = -error };
	APPEND(kept.text, "%s", why.text);
	return error;
}

/* Making and binding an id in any port space succeeds: libraries do that to probe. */
int iwarp_check_command(const struct cma_id *id, uint32_t command)
{
	bool listens = command == RDMA_USER_CM_CMD_LISTEN;

	if (!id || !cma_is_iwarp(id))
		return 0;
	if (command == RDMA_USER_CM_CMD_JOIN_IP_MCAST)
		return iwarp_refuse(CAUSE_UNSUPPORTED, -EOPNOTSUPP,
				    phrase("rdma_join_multicast: iWARP has no multicast"));
	if (id->port_space != RDMA_PS_TCP && (listens || command == RDMA_USER_CM_CMD_CONNECT))
		return iwarp_refuse(CAUSE_UNSUPPORTED, -EOPNOTSUPP,
				    phrase("%s: iWARP has no port space but RDMA_PS_TCP",
					   listens ? "rdma_listen" : "rdma_connect"));
	return 0;
}

bool iwarp_note_refusal(const struct file_call *call)
{
	if (!kept.cause)
		return false;
	kept.process = call->process;
	kept.site = call->site;
	work_drain_evidence();
	doctor_take(&kept, clock_now());
	kept.cause = CAUSE_NONE;
	return true;
}
