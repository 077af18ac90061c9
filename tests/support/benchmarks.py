def assert_judged(rows):
    """Each row of `perdure bench --json` has one target, and the verdict that its figures give."""
    assert rows
    for row in rows:
        judged = row["ours"] if row["peer"] is None else row["ours"] / row["peer"]
        assert row["ratio"] == (None if row["peer"] is None else judged), row
        if row["at_most"] is None:
            assert row["met"] is (judged >= row["at_least"]), row
        else:
            assert (row["at_least"], row["met"]) == (None, judged <= row["at_most"]), row
