/* The work for each frame: it brings one view of one flow up to date, and judges nothing. */
#pragma once

#include "diagnosis/capture/flow.h"

struct mark mark_of(const struct frame *frame);
void flows_track(struct flows *flows, const struct frame *frame);
/* Whether flows_track() will count the frame only as a copy of one that the view has. */
bool flow_takes_for_copy(const struct flow *flow, const struct view *view,
			 const struct frame *frame);
