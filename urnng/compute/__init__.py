"""Fast numerical building blocks, most with a compiled CPU form and a torch form for any device."""
