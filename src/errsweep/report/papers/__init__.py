"""The tables and figures of the two papers, beside ours."""
