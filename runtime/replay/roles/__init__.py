"""Each role's sentences, stories and audit rules. All else in this package serves every role."""

from runtime.replay.roles import coordinator, data_worker, dispatcher, sessions

ROLES = {
    role.machine.role: role
    for role in (sessions.ROLE, dispatcher.ROLE, data_worker.ROLE, coordinator.ROLE)
}
