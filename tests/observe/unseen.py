"""What the doctor finds, and calls and completions cannot show. docs/observe.md lists it too."""
import re

# The id; a regular expression for the doctor's "severity: message", or "" for all; and why.
UNSEEN = [
    ("buffer-freed", "", "free() is no verb"),
    ("mapping-changed", "", "munmap() and madvise() are no verbs"),
    ("buffer-reused-in-flight", "", "a journal holds no payload"),
    ("evidence-lost", "", "the doctor's is about the fabric's own records"),
    ("no-recv-posted", "^note: ", "the card sends again, and no completion fails"),
    ("cq-event-missed", "^note: ", "the wait may end between two looks"),
    ("event-unacked", "^note: ", "the same"),
    ("rd-atomic-depth", "^note: .* may have 127 ", "an E810 takes a depth of 0 for 127"),
    ("peer-stopped", "", "only on softhca does one process hold up another's adapter"),
    ("rnr-stall", "", "the same"),
    ("peer-gone", "^note: ", "the program never polls the failure"),
    ("cm-no-listener", "port 1 [(]", "the program never takes the event"),
    ("memlock-limit", "a card would now have", "the registration succeeds"),
    ("cap-exceeded", "this many SGEs|inline limit", "ibv_query_device does not give this limit"),
    ("use-after-destroy", "ibv_free_device_list", "a journal begins when a device is opened"),
    ("mcast-not-joined", "", "a join through the subnet administrator is no verb"),
    ("fork-hazard", "event channel", "the refusal is told as bad-attribute"),
]
# The same, for what the journals cannot prove, and must list among their suspects.
UNPROVEN = [
    ("link-down", "the port of node", "the port is up again before it is sampled"),
    ("peer-gone", "which is gone", "a kill is dated when it is noticed, after the timeout"),
]


def is_unproven(id: str, message: str) -> bool:
    return any(id == unproven and re.search(words, message) for unproven, words, _ in UNPROVEN)


def is_unseen(id: str, message: str) -> bool:
    return any(id == unseen and re.search(words, message) for unseen, words, _ in UNSEEN)
