"""The work that both sides do: deposits into a fixed set of accounts, so that state stays small."""

ACCOUNTS = [f"account-{number:04}" for number in range(100)]
MEMO = "0123456789" * 12 + "abcdefg"  # Makes a protobuf event of about 145 bytes.


def check_total(balances: dict[str, int], deposits: int) -> None:
    """A figure counts only if the work was done."""
    if (total := sum(balances.values())) != deposits:
        raise RuntimeError(f"{deposits:,} deposits were made, and the ledger holds {total:,}")
