#include "agent/rdmacm/iwarp/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "agent/objects/work.h"
#include "agent/rdmacm/events.h"
#include "agent/rdmacm/iwarp/greeting.h"
#include "agent/rdmacm/iwarp/trace.h"
#include "card/progress/turn.h"
#include "os/sys.h"

#define CLOSING_PATIENCE (10 * SECOND)
#define FIRST_NUDGE (200 * MILLISECOND)

enum {
	/* Buffers in each direction, before others have their turn. */
	ROUNDS_IN_A_TURN = 8,
	MOST_NUDGES = 5,
};

static LIST_HEAD(, iwarp_connection) connections;
/* Only the pages in use cost memory. */
static struct iwarp_connection *connection_of[MAX_QPS];

static void stream_ready(struct watch *watch, uint32_t events UNUSED)
{
	iwarp_work(container_of(watch, struct iwarp_connection, stream.watch));
}

static void finish(struct iwarp_connection *connection, int status)
{
	struct cma_id *id = connection->id;

	if (id && id->state == CMA_CONNECTING) {
		id->state = CMA_DISCONNECTED;
		cma_report_status(id, CMA_EVENT_DISCONNECTED, status);
	}
}

static void timer_due(struct timer *timer)
{
	struct iwarp_connection *connection = container_of(timer, struct iwarp_connection, timer);

	if (connection->phase == IWARP_ESTABLISHED || connection->awaits_locks) {
		iwarp_work(connection);
	} else if (connection->phase == IWARP_CLOSING) {
		finish(connection, -ETIMEDOUT);
		iwarp_connection_free(connection);
	} else {
		iwarp_greeting_timed_out(connection);
	}
}

static void silence_lasted(struct timer *timer)
{
	struct iwarp_connection *connection = container_of(timer, struct iwarp_connection, silence);

	connection->stream.ended = connection->stream.broken = true;
	connection->stream.error = -ETIMEDOUT;
	iwarp_work(connection);
}

static void await_acknowledgement(struct iwarp_connection *connection)
{
	if (connection->dead_end >= 0 && !connection->silence.place)
		timer_set(&connection->silence, clock_now() + IWARP_SILENCE);
}

struct iwarp_connection *iwarp_connection_create(uint8_t node, enum iwarp_phase phase)
{
	struct iwarp_connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	connection->stream.watch.fd = -1;
	connection->timer.fire = timer_due;
	connection->dead_end = -1;
	connection->silence.fire = silence_lasted;
	connection->node = node;
	connection->phase = phase;
	LIST_INSERT_HEAD(&connections, connection, link);
	return connection;
}

int iwarp_connection_adopt(struct iwarp_connection *connection, int fd)
{
	int error = stream_open(&connection->stream, fd, stream_ready);

	return error ? error : loop_watch(&connection->stream.watch, EPOLLIN | EPOLLOUT);
}

static void let_go_of_qp(struct iwarp_connection *connection)
{
	timer_set(&connection->nudge, NEVER);
	if (connection->qp)
		connection_of[connection->qp->object.slot] = NULL;
	connection->qp = NULL;
}

void iwarp_connection_free(struct iwarp_connection *connection)
{
	early_withdraw(&connection->early);
	iwarp_trace_close(connection);
	let_go_of_qp(connection);
	if (connection->id)
		connection->id->iwarp = NULL;
	if (connection->peer) {
		connection->peer->peer = NULL;
		connection->peer->rdmap.peer_sent = NULL;
	}
	timer_set(&connection->timer, NEVER);
	timer_set(&connection->silence, NEVER);
	sys_close(connection->dead_end);
	stream_close(&connection->stream);
	LIST_REMOVE(connection, link);
	free(connection->rdmap.sent.requests);
	free(connection);
}

void iwarp_connections_stop(void)
{
	for (struct iwarp_connection *at = LIST_FIRST(&connections), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		iwarp_connection_free(at);
	}
}

static void vanish(struct iwarp_connection *connection)
{
	struct iwarp_connection *peer = connection->peer;
	struct watch *watch = &connection->stream.watch;
	int unread = 0;

	if (peer && peer->node != connection->node) {
		loop_unwatch(watch);
		ioctl(watch->fd, FIONREAD, &unread);
		peer->dead_end = watch->fd;
		watch->fd = -1;
		if (unread || stream_length(&peer->stream.out))
			await_acknowledgement(peer);
	}
	memset(connection->trace.open, 0, sizeof(connection->trace.open));
	iwarp_connection_free(connection);
}

void iwarp_connections_vanish(uint8_t node)
{
	for (struct iwarp_connection *at = LIST_FIRST(&connections), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		if (at->node == node)
			vanish(at);
	}
}

unsigned int iwarp_count_unaccepted(void)
{
	const struct iwarp_connection *at;
	unsigned int count = 0;

	LIST_FOREACH(at, &connections, link)
		count += !at->is_local && (at->phase == IWARP_AWAITS_REQUEST || at->own.rejected);
	return count;
}

/* Counts and sends `size` bytes that stand at the end of the output. */
static void emit(struct iwarp_connection *connection, struct traffic *traffic, size_t size)
{
	struct stream_buffer *out = &connection->stream.out;

	iwarp_trace_bytes(connection, true, out->bytes + out->end, size);
	out->end += size;
	traffic->sent_packets++;
	traffic->sent_bytes += size;
	await_acknowledgement(connection);
}

void iwarp_send_greeting(struct iwarp_connection *connection, const struct mpa_greeting *greeting)
{
	uint8_t *room = stream_room(&connection->stream,
				    MPA_GREETING_HEADER_BYTES + MPA_MOST_PRIVATE_BYTES);

	emit(connection, &fabric->nodes[connection->node].traffic,
	     mpa_greeting_encode(greeting, room));
	stream_flush(&connection->stream);
}

void iwarp_send_terminate(struct iwarp_connection *connection, enum termination error)
{
	uint8_t *frame = stream_room(&connection->stream, mpa_frame_size(RDMAP_LARGEST_SEGMENT));
	size_t segment = rdmap_encode_terminate(&(struct terminate){ .error = error },
						frame + MPA_LENGTH_BYTES);

	emit(connection, &fabric->nodes[connection->node].traffic,
	     mpa_frame_seal(frame, segment, connection->own.crc));
}

static void send_empty_write(struct iwarp_connection *connection)
{
	struct segment empty = { .opcode = RDMAP_WRITE, .last = true, .stag = RDMAP_EMPTY_STAG };
	uint8_t *frame = stream_room(&connection->stream, mpa_frame_size(DDP_MOST_HEADER_BYTES));

	if (frame)
		emit(connection, &fabric->nodes[connection->node].traffic,
		     mpa_frame_seal(frame, segment_encode(&empty, frame + MPA_LENGTH_BYTES),
				    connection->own.crc));
}

/*
 * Linux's siw overlooks the frames that closely follow its MPA reply, until more arrive. An empty
 * WRITE is such a frame, and one that no program sees: it places nothing, and completes nothing.
 */
static void nudge(struct timer *timer)
{
	struct iwarp_connection *connection = container_of(timer, struct iwarp_connection, nudge);

	if (++connection->nudges < MOST_NUDGES)
		timer_set(timer, clock_now() + (FIRST_NUDGE << connection->nudges));
	if (connection->rdmap.ended || connection->rdmap.request_offset)
		return;
	send_empty_write(connection);
	iwarp_work(connection);
}

struct qp *iwarp_named_qp(const struct iwarp_connection *connection)
{
	struct qp *qp = qp_find(connection->qpn);

	return qp && object_is_live(&qp->object) && qp->object.node == connection->node &&
			       qp->type == IBV_QPT_RC && qp_state(qp) <= IBV_QPS_RTR
		       ? qp
		       : NULL;
}

bool iwarp_lock_qp(struct qp *qp)
{
	uint32_t agent = work_engine()->io.number;

	if (!qp)
		return true;
	if (!lock_try(&qp->requester.lock, agent))
		return false;
	if (lock_try(&qp->responder.lock, agent))
		return true;
	lock_drop(&qp->requester.lock);
	return false;
}

void iwarp_unlock_qp(struct qp *qp)
{
	if (!qp)
		return;
	lock_drop(&qp->responder.lock);
	lock_drop(&qp->requester.lock);
}

int iwarp_establish(struct iwarp_connection *connection, struct qp *qp, unsigned int ird,
		    unsigned int ord)
{
	/* Asked again, since the program may have changed its state before we had the locks. */
	if (!qp || qp != iwarp_named_qp(connection) || connection_of[qp->object.slot])
		return -EINVAL;
	struct sent_log *sent = &connection->rdmap.sent;

	sent->room = sent_log_room(qp->sends.depth);
	sent->requests = calloc(sent->room, sizeof(*sent->requests));
	if (!sent->requests)
		return -ENOMEM;
	if (connection->peer)
		connection->peer->rdmap.peer_sent = sent;
	qp->attr.max_dest_rd_atomic = ird;
	qp->attr.max_rd_atomic = ord;
	qp->attr.qp_access_flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	qp->attr.dest_qp_num = connection->peer ? connection->peer->qpn : 0;
	qp->route = (struct route){
		.sgid = cma_address_gid(&connection->source),
		.dgid = cma_address_gid(&connection->destination),
		.link = LINK_IWARP,
		.global = true,
		.remote = !connection->is_local,
	};
	work_set_add(&fabric->connected, OBJECT_QP, qp->object.slot);
	qp->history.rtr_site = qp->history.rts_site = connection->id->site;
	requester_start(qp);
	responder_start(qp);
	atomic_store(&qp->state, IBV_QPS_RTS);
	connection->qp = qp;
	connection_of[qp->object.slot] = connection;
	connection->phase = IWARP_ESTABLISHED;
	connection->may_send = !connection->own.is_reply;
	if (connection->may_send && connection->own.peer_to_peer)
		send_empty_write(connection);
	connection->nudge.fire = nudge;
	if (connection->may_send && !connection->is_local)
		timer_set(&connection->nudge, clock_now() + FIRST_NUDGE);
	timer_set(&connection->timer, clock_now());
	return 0;
}

/* The empty WRITEs that end the set-up are the connection manager's, not the program's. */
static void count_arrival(const struct iwarp_connection *connection, size_t segment)
{
	struct qp *qp = connection->qp;
	bool is_set_up = segment == DDP_TAGGED_BYTES && !connection->rdmap.requests_sent &&
			 !qp->responder.traffic.received_packets;
	struct traffic *traffic =
		is_set_up ? &fabric->nodes[connection->node].traffic : &qp->responder.traffic;

	traffic->received_packets++;
	traffic->received_bytes += mpa_frame_size(segment);
}

/* False when a segment has to wait. */
static bool consume(struct iwarp_connection *connection, struct io *io)
{
	struct stream_buffer *in = &connection->stream.in;
	struct qp *qp = connection->qp;
	size_t segment;

	while (!connection->rdmap.ended && qp_state(qp) == IBV_QPS_RTS) {
		const uint8_t *frame = in->bytes + in->start;
		int size =
			mpa_frame_decode(frame, stream_length(in), connection->own.crc, &segment);

		if (size == 0)
			break;
		connection->may_send = true;
		if (connection->nudge.place)
			timer_set(&connection->nudge, NEVER);
		if (size < 0)
			rdmap_refuse_breach(io, qp, &connection->rdmap, NULL, TERMINATION_CRC);
		else if (!rdmap_consume(io, qp, &connection->rdmap, frame + MPA_LENGTH_BYTES,
					segment))
			return false;
		iwarp_trace_bytes(connection, false, frame, mpa_frame_size(segment));
		in->start += mpa_frame_size(segment);
		count_arrival(connection, segment);
	}
	return true;
}

/* Returns whether it stopped for want of room. */
static bool produce(struct iwarp_connection *connection, struct io *io)
{
	struct qp *qp = connection->qp;

	while (connection->may_send && !connection->stream.broken) {
		uint8_t *frame =
			stream_room(&connection->stream, mpa_frame_size(RDMAP_LARGEST_SEGMENT));
		size_t segment =
			frame ? rdmap_produce(io, qp, &connection->rdmap, frame + MPA_LENGTH_BYTES)
			      : 0;

		if (!segment)
			return !frame;
		emit(connection, &qp->requester.traffic,
		     mpa_frame_seal(frame, segment, connection->own.crc));
	}
	return false;
}

enum outcome {
	OUTCOME_IDLE,
	OUTCOME_MORE,
	OUTCOME_BLOCKED,
};

static enum outcome exchange(struct iwarp_connection *connection, struct io *io)
{
	struct stream *stream = &connection->stream;

	for (int round = 0; round < ROUNDS_IN_A_TURN; round++) {
		bool filled = stream_fill(stream);
		bool blocked = !consume(connection, io);
		bool full = produce(connection, io);

		stream_flush(stream);
		if (io_must_retry(io) || blocked)
			return OUTCOME_BLOCKED;
		if (!filled && (!full || stream_length(&stream->out)))
			return OUTCOME_IDLE;
	}
	return OUTCOME_MORE;
}

void iwarp_begin_closing(struct iwarp_connection *connection)
{
	let_go_of_qp(connection);
	connection->phase = IWARP_CLOSING;
	timer_set(&connection->timer, clock_now() + CLOSING_PATIENCE);
	loop_watch(&connection->stream.watch, EPOLLIN | EPOLLOUT);
}

static bool has_ended(const struct iwarp_connection *connection)
{
	if (connection->rdmap.ended)
		return !connection->rdmap.owes_terminate || connection->stream.broken;
	return connection->leaving || connection->stream.ended ||
	       qp_state(connection->qp) != IBV_QPS_RTS;
}

/* The flush is left to the agent's ordinary turn at the QP. */
static void end_qp(struct iwarp_connection *connection, struct io *io)
{
	struct qp *qp = connection->qp;
	int error = connection->stream.error;
	enum cause cause = CAUSE_NONE;

	if (qp_state(qp) == IBV_QPS_RTS && error && error != -ECONNRESET && error != -EPIPE) {
		cause = io_cause(io, CAUSE_CONNECTION_LOST, -error);
		io_record(io, cause, qp->qpn, NULL, NULL);
		io_raise_event(io, OBJECT_QP, &qp->object, IBV_EVENT_QP_FATAL);
	}
	if (!cause && !qp->history.failure)
		atomic_store(&qp->history.closing, true);
	if (qp_state(qp) == IBV_QPS_RTS || qp_state(qp) == IBV_QPS_SQD)
		qp_fail(io, qp, IBV_QPS_ERR, cause);
	io_request_agent(io, OBJECT_QP, &qp->object);
	iwarp_begin_closing(connection);
}

static enum outcome work_locked(struct iwarp_connection *connection, struct io *io)
{
	struct qp *qp = connection->qp;
	enum outcome outcome = OUTCOME_BLOCKED;

	if (!qp || !iwarp_lock_qp(qp))
		return outcome;
	if (qp_is_open(qp) && !iwarp_trace_is_behind(connection))
		outcome = exchange(connection, io);
	if (outcome == OUTCOME_IDLE && has_ended(connection))
		end_qp(connection, io);
	iwarp_unlock_qp(qp);
	return outcome;
}

static void work_established(struct iwarp_connection *connection)
{
	if (!load_relaxed(&fabric->nodes[connection->node].up) && !connection->stream.broken) {
		connection->stream.ended = connection->stream.broken = true;
		connection->stream.error = -ENETDOWN;
	}
	enum outcome outcome = work_locked(connection, &work_engine()->io);

	if (connection->phase != IWARP_ESTABLISHED)
		return;
	stream_await(&connection->stream, outcome != OUTCOME_BLOCKED);
	if (outcome == OUTCOME_BLOCKED) {
		timer_retry(&connection->timer, &connection->round);
		return;
	}
	connection->round = 0;
	timer_set(&connection->timer, outcome == OUTCOME_MORE ? clock_now() : NEVER);
}

/* Closing with unread input would reset the connection, and the peer might lose our last words. */
static void work_closing(struct iwarp_connection *connection)
{
	struct stream *stream = &connection->stream;

	stream->in.start = stream->in.end;
	stream_fill(stream);
	stream_flush(stream);
	if (!stream_length(&stream->out) && !connection->has_shut_down) {
		shutdown(stream->watch.fd, SHUT_WR);
		iwarp_trace_close(connection);
		connection->has_shut_down = true;
	}
	if (!stream->ended || !connection->has_shut_down) {
		stream_await(stream, true);
		return;
	}
	finish(connection, 0);
	iwarp_connection_free(connection);
}

void iwarp_work(struct iwarp_connection *connection)
{
	if (connection->phase < IWARP_ESTABLISHED && !iwarp_greet(connection))
		return;
	if (connection->phase == IWARP_ESTABLISHED)
		work_established(connection);
	else if (connection->phase == IWARP_CLOSING)
		work_closing(connection);
}

bool iwarp_serve_qp(struct qp *qp)
{
	if (connection_of[qp->object.slot])
		iwarp_work(connection_of[qp->object.slot]);
	return connection_of[qp->object.slot];
}

void iwarp_forget_qp(struct qp *qp)
{
	if (connection_of[qp->object.slot])
		iwarp_begin_closing(connection_of[qp->object.slot]);
}
