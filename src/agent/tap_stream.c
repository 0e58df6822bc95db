#include "agent/tap.h"

void tap_stream(struct iwarp_connection *connection UNUSED, bool leaves UNUSED,
		const uint8_t *bytes UNUSED, size_t length UNUSED)
{
}

bool tap_stream_is_behind(const struct iwarp_connection *connection UNUSED)
{
	return false;
}
