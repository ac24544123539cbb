"""Trees over words. A tree can be as deep as its sentence is long, so no code here recurses."""
