/*
 * What a packet is called in a ladder: the names are Wireshark's, so that its frame is recognised.
 */
#pragma once

#include "doctor/text.h"
#include "explain/frame.h"

/* The opcode, PSN and size; or, for the connection manager, such as "CM: ConnectRequest". */
struct phrase frame_label(const struct frame *frame);
