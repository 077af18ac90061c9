"""`perdure bench failover`: how soon a standby serves, and how many workers a dispatcher holds."""
