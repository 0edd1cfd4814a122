"""report.html: the findings of all studies on one self-contained page."""
