#include "rpc/protocol.h"

#include "build_id.h"

const char *rpc_build(void)
{
	return SOFTHCA_VERSION "+" SOFTHCA_DIGEST;
}
