"""Plants the bug that `PLANTED_BUG` names, in each Python that has this folder on its path."""

import os
import sys


def reply_before_commit():
    from eventstore.hosting.committer import Committer

    Committer.hold = lambda self: None


def no_epoch_check():
    from eventstore.databases import postgres

    for name in ("_APPEND_ONE", "_APPEND_MANY"):
        checked = getattr(postgres, name)
        setattr(postgres, name, checked.replace("epoch = %s", "%s::int8 > 0"))


def no_request_ids():
    from dataclasses import replace

    from runtime.wire.client.peer import Peer

    call = Peer.call
    Peer.call = lambda self, method, request, **limits: call(
        self, replace(method, needs_id=False), request, **limits
    )


def stall_after_restart():
    from eventstore.hosting.host import Host
    from eventstore.status import Code, StatusError
    from runtime.tools.crashtest import referee

    async def refuse_after_restart(self, seen):
        if self._store.claim.epoch > 1:
            raise StatusError(Code.UNAVAILABLE, "never again")

    Host.check_history = refuse_after_restart
    referee.PATIENCE_SECONDS = 10


def no_generators():
    from runtime.training import generators

    generators.restore = lambda device, captured: None


def no_bucket_layout():
    from runtime.training.models import Replicated

    Replicated.settled_layout = lambda self: None


bug = globals()[os.environ["PLANTED_BUG"]]
is_in_trainers = bug in (no_generators, no_bucket_layout)
# Not the processes that run pipelines, which need none.
if ("runtime.tools.trainers.script" if is_in_trainers else "runtime.tools") in sys.orig_argv:
    bug()
