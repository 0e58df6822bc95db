"""Sends, writes and reads between two RC queue pairs on softhca0, and checks the bytes."""
# mypy: disable-error-code="import"

import os

from pyverbs import enums
from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

PORT = 1
SIZE = 4096
ACCESS = (enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE
          | enums.IBV_ACCESS_REMOTE_READ)


class End:
    """A queue pair, with a completion queue and a buffer of its own."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.pd = PD(context)
        self.cq = CQ(context, 4)
        self.mr = MR(self.pd, SIZE, ACCESS)
        self.sges = [SGE(self.mr.buf, SIZE, self.mr.lkey)]
        self.qp = QP(self.pd, QPInitAttr(enums.IBV_QPT_RC, scq=self.cq, rcq=self.cq, cap=QPCap()))

    def connect(self, peer: "End") -> None:
        route = GlobalRoute(dgid=self.context.query_gid(PORT, 0), sgid_index=0)
        attributes = QPAttr(port_num=PORT)
        attributes.ah_attr = AHAttr(port_num=PORT, dlid=self.context.query_port(PORT).lid,
                                    is_global=1, gr=route)
        attributes.dest_qp_num = peer.qp.qp_num
        attributes.qp_access_flags = ACCESS
        attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 1
        self.qp.to_rts(attributes)

    def wait(self) -> None:
        while not (completions := self.cq.poll()[1]):
            continue
        assert completions[0].status == enums.IBV_WC_SUCCESS, completions[0]

    def perform(self, opcode: int, peer: "End") -> None:
        request = SendWR(opcode=opcode, num_sge=1, sg=self.sges)
        request.set_wr_rdma(peer.mr.rkey, peer.mr.buf)
        self.qp.post_send(request)
        self.wait()


def main() -> None:
    context = Context(name="softhca0")
    near, far = End(context), End(context)
    near.connect(far)
    far.connect(near)
    far.qp.post_recv(RecvWR(num_sge=1, sg=far.sges))

    for opcode, source, target in ((enums.IBV_WR_SEND, near, far),
                                   (enums.IBV_WR_RDMA_WRITE, near, far),
                                   (enums.IBV_WR_RDMA_READ, far, near)):
        message = os.urandom(SIZE)
        source.mr.write(message, SIZE)
        near.perform(opcode, far)
        if opcode == enums.IBV_WR_SEND:
            far.wait()
        assert target.mr.read(SIZE, 0) == message, f"opcode {opcode} moved other bytes"
    print("send, write and read arrived")


if __name__ == "__main__":
    main()
