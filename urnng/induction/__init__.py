"""Trees from plain text: cues that score spans, and their vote."""
