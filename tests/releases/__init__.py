"""What each release offered and wrote, which every later one must still honour."""

from pathlib import Path

RECORDS = Path(__file__).with_name("records")
INTERFACE, JOURNAL = "interface.txt", "journal.db.xz"
